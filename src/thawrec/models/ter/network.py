"""TER in PyTorch."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from thawrec.arrays import Array, Arrays
from thawrec.models.papers.sequences import Sequences
from thawrec.models.sparse_training import distinct_rows, dropout
from thawrec.models.ter.settings import TerSettings
from thawrec.models.ter.text import SCALE, WINDOW, windows


class TerNetwork(nn.Module):
    def __init__(self, users: int, words: int, h2_width: int, settings: TerSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.users = nn.Parameter(torch.empty(users, width).uniform_(-0.05, 0.05))
        self.words = nn.Parameter(torch.empty(words, width).uniform_(-0.05, 0.05))
        self.filters = nn.Linear(WINDOW * width, width) if settings.text_model == "cnn" else None
        self.dense = nn.Linear(width, width, bias=False)  # the normalisation would cancel a bias
        self.norm = nn.BatchNorm1d(width)
        self.combine = nn.Linear(width + h2_width, width) if h2_width else None

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.users.device)

    def _pooled(self, texts: Sequences) -> Tensor:
        """The mean of each text's word vectors, or of the filters' outputs. A dropped word counts as zeros."""
        kept = self._tensor(np.ones(len(texts.values), np.float32))
        kept = dropout(kept, self.settings.word_dropout) if self.training else kept
        table, (words,) = distinct_rows(self.words, texts.values)
        if self.filters is None:
            starts = self._tensor(texts.starts[:-1])
            sums = functional.embedding_bag(words, table, starts, mode="sum", per_sample_weights=kept)
        else:
            outputs = self._convolved(self.filters, texts, table, words, kept)
            sums = table.new_zeros(len(texts.lengths), table.shape[1]).index_add(0, self._tensor(texts.owners), outputs)
        return sums / self._tensor(texts.lengths).clamp(min=1)[:, None]

    def _convolved(self, filters: nn.Linear, texts: Sequences, table: Tensor, words: Tensor, kept: Tensor) -> Tensor:
        """Each distinct word passes each column of the filters once; a window then adds up three of the results."""
        width = table.shape[1]
        passed = (table @ filters.weight.view(width, WINDOW, width).permute(2, 1, 0).flatten(1)).view(-1, width)
        places, inside = map(self._tensor, windows(texts))
        shares = kept[places] * inside
        used, counts = shares > 0, (shares > 0).sum(dim=1)
        picks = (words[places] * WINDOW + self._tensor(np.arange(WINDOW)))[used]
        starts = counts.cumsum(0) - counts
        sums = functional.embedding_bag(picks, passed, starts, mode="sum", per_sample_weights=shares[used])
        return (sums + filters.bias).relu_()

    def items(self, texts: Sequences, h2: Tensor) -> Tensor:
        """f(x), scaled to length 1."""
        self.norm.train(self.training and len(h2) > 1)
        vectors = self.norm(self.dense(self._pooled(texts))).relu()
        if self.combine is not None:
            h2 = dropout(h2, self.settings.h2_dropout) if self.training else h2
            # Two products, so that no gradient is worked out for the frozen h2.
            for_h1, for_h2 = self.combine.weight.split([vectors.shape[1], h2.shape[1]], dim=1)
            vectors = (functional.linear(vectors, for_h1, self.combine.bias) + h2 @ (SCALE * for_h2).T).relu()
        return functional.normalize(vectors)

    def loss(
        self, users: Array, liked: Array, negatives: Array, weights: Array, texts: Sequences, h2: Tensor
    ) -> Tensor:
        """The pairwise loss. Each row of `users`, `liked` and `weights` shares one row of `negatives`."""
        items, places = np.unique(np.concatenate([liked, negatives], axis=1), return_inverse=True)
        vectors = self.items(texts.take(items), h2.index_select(0, self._tensor(items)))
        positive, negative = functional.embedding(self._tensor(places), vectors).split(
            [liked.shape[1], negatives.shape[1]], dim=1
        )
        table, (rows,) = distinct_rows(self.users, users)
        tastes = functional.embedding(rows, SCALE * functional.normalize(table))
        margins = (tastes * positive).sum(dim=2, keepdim=True) - tastes @ negative.mT
        return -(functional.logsigmoid(margins).mean(dim=2) * self._tensor(weights)).mean()

    @torch.no_grad()
    def weights(self) -> Arrays:
        """What `text.item_vectors` needs."""
        mean, variance = self.norm.get_buffer("running_mean"), self.norm.get_buffer("running_var")
        gain = self.norm.weight / (variance + self.norm.eps).sqrt()
        found = {"words": self.words, "dense": gain[:, None] * self.dense.weight}
        found["dense_bias"] = self.norm.bias - gain * mean
        if self.filters is not None:
            found |= {"filters": self.filters.weight.T, "filter_bias": self.filters.bias}
        if self.combine is not None:
            found |= {"combine": self.combine.weight, "combine_bias": self.combine.bias}
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in found.items()}

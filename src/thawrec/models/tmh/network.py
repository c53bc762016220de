"""TMH in PyTorch. `forward.py` is the same function for serving."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from thawrec.arrays import Array, Arrays
from thawrec.models.papers.sequences import Sequences
from thawrec.models.sparse_training import RowProducts, distinct_rows
from thawrec.models.tmh.documents import WORD, read
from thawrec.models.tmh.examples import Batch
from thawrec.models.tmh.forward import LENGTH, TRANSFER_SHORTCUT, prior, top_layer
from thawrec.models.tmh.settings import TmhSettings

ABSENT = -1e4  # the attention logit of padding


class TmhNetwork(nn.Module):
    """The weights have the paper's names. Q has a row for every item, so the source items' rows are H."""

    def __init__(self, weights: Arrays, documents: Sequences, settings: TmhSettings) -> None:
        super().__init__()
        self.weights = nn.ParameterDict({name: torch.tensor(array) for name, array in weights.items()})
        self.documents, self.settings = documents, settings

    def arrays(self) -> Arrays:
        return {name: weight.detach().cpu().numpy().copy() for name, weight in self.weights.items()}

    def _tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.weights["h"].device)

    def loss(self, batch: Batch) -> Tensor:
        positive, negative = self(batch)
        unseen = self._tensor(batch.unseen)
        if self.settings.published:  # binary cross-entropy, as a mean over the pairs
            losses = functional.softplus(-positive) + (functional.softplus(negative) * unseen).sum(dim=2)
            losses = losses / (1 + negative.shape[2])
        else:
            losses = functional.softplus(negative.masked_fill(~unseen, ABSENT).logsumexp(dim=2) - positive)
        return (losses * self._tensor(batch.weights)).mean()

    def forward(self, batch: Batch, held_out: bool = False) -> tuple[Tensor, Tensor]:
        """The logit of each like, and of its user with each of its negatives."""
        x_u, liked, negatives, sources, source_logits = self._embedded(batch, held_out)
        # The networks score rows of users against rows of items; a like is a row with one of each.
        alone = x_u.flatten(0, 1)[:, None], liked.flatten(0, 1)[:, None]
        h_o, h_z, h_c = top_layer(self.weights)
        positive, negative = self._collaborative(*alone, h_z)[:, 0], self._collaborative(x_u, negatives, h_z)
        if sources.numel():
            items = torch.cat([alone[1], negatives.repeat_interleave(x_u.shape[1], dim=0)], dim=1)
            transferred = self._transfer(items, sources, source_logits, h_c)
            positive, negative = positive + transferred[:, :1], negative + transferred[:, 1:].reshape(negative.shape)
        words, present = self._words(batch)
        if words.size:
            keys, (places,) = distinct_rows(self.weights["A"], words)
            gains = distinct_rows(self.weights["C"], words)[0] @ h_o
            likes = len(positive)
            positive = positive + self._memory(*alone, keys, gains, places[:likes], present[:likes])[:, 0]
            negative = negative + self._memory(x_u, negatives, keys, gains, places[likes:], present[likes:])
        positive = positive.view(batch.liked.shape)
        if not self.settings.published:
            positive = positive + self._tensor(prior(batch.domain.popularity[batch.liked]))
            negative = negative + self._tensor(prior(batch.domain.popularity[batch.negatives]))[:, None]
        return positive, negative

    def _embedded(self, batch: Batch, held_out: bool) -> tuple[Tensor, ...]:
        """x_u, x_i of the likes and of the negatives, each like's source items, and the log of their weights."""
        histories = batch.domain.histories
        users, places = np.unique(batch.users, return_inverse=True)
        profiles = batch.domain.profiles.take(users[:0] if self.settings.published else users)
        events, real = batch.domain.sources.take(batch.users.ravel()).padded()
        wanted = histories.items[profiles.values], batch.liked, batch.negatives, histories.items[events]
        table, (profile_items, *groups) = distinct_rows(self.weights["Q"], *wanted)
        liked, negatives, sources = (functional.embedding(group, table) for group in groups)
        if self.settings.published:
            found, (rows,) = distinct_rows(self.weights["P"], batch.users)
            x_u = functional.embedding(rows, found)
        else:
            starts, weights = self._tensor(profiles.starts[:-1]), self._tensor(batch.domain.shares[profiles.values])
            sums = functional.embedding_bag(profile_items, table, starts, mode="sum", per_sample_weights=weights)
            x_u = functional.embedding(self._tensor(places), sums)
            if not held_out:  # a like is never predicted from itself
                x_u = x_u - self._tensor(batch.weights)[..., None] * liked
            x_u = LENGTH * functional.normalize(x_u, dim=2, eps=1e-2)
        logits = np.log(histories.weights[events], out=np.full(real.shape, ABSENT, np.float32), where=real)
        return x_u, liked, negatives, sources, self._tensor(logits)

    def _words(self, batch: Batch) -> tuple[Array, Tensor]:
        """The padded documents of the likes and then of the negatives. An unseen item holds no review by the user."""
        items = np.append(batch.liked, batch.negatives)
        readers = np.append(batch.domain.histories.users[batch.users], np.full(batch.negatives.size, -1))
        records, present = read(self.documents, items, readers, self.settings.words).padded()
        return records[..., WORD], self._tensor(present)

    def _collaborative(self, x_u: Tensor, x_i: Tensor, h_z: Tensor) -> Tensor:
        """h·W_z·z for each user and item of a row, plus the shortcut x_u·x_i. W[x_u; x_i] is worked out in halves."""
        for_user, for_item = self.weights["W"].chunk(2, dim=1)
        z = ((x_u @ for_user.T)[:, :, None] + (x_i @ for_item.T + self.weights["b"])[:, None]).relu_()
        return z @ h_z if self.settings.published else z @ h_z + x_u @ x_i.mT

    def _transfer(self, x_i: Tensor, sources: Tensor, source_logits: Tensor, h_c: Tensor) -> Tensor:
        """h·W_c·c for each user and each of their items, plus the shortcut c·x_i."""
        attention = (x_i @ sources.mT + source_logits[:, None]).softmax(dim=2)
        c = (attention @ sources).relu_()
        logits = c @ h_c if self.settings.published else c @ h_c + TRANSFER_SHORTCUT * (c * x_i).sum(dim=2)
        return logits * (source_logits[:, :1] > ABSENT)

    def _memory(self, x_u: Tensor, x_i: Tensor, keys: Tensor, gains: Tensor, words: Tensor, present: Tensor) -> Tensor:
        """h·W_o·o for each user and item of a row. `gains` is h·W_o·C, so o itself is never formed."""
        (rows, users, width), items, length = x_u.shape, x_i.shape[1], words.shape[1]
        if users == items == 1:
            logits = RowProducts.apply(torch.cat([x_u, x_i], dim=2)[:, 0], keys, words)
        else:
            for_user, for_item = keys.chunk(2, dim=1)
            logits = x_u @ functional.embedding(words, for_user).view(rows, items * length, width).mT
            logits = logits + RowProducts.apply(x_i.flatten(0, 1), for_item, words).view(rows, 1, items * length)
        words, present = words.view(rows, 1, items, length), present.view(rows, 1, items, length)
        attention = (logits.view(rows, users, items, length) * width**-0.5).masked_fill(~present, ABSENT).softmax(dim=3)
        return (attention * (functional.embedding(words, gains[:, None])[..., 0] * present)).sum(dim=3)

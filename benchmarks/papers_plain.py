"""TER+ MoV and TMH as one would first write them in PyTorch: padded batches and dense tables, at the papers' sizes."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class PlainTer(nn.Module):
    batch, rate = 512, 0.01

    def __init__(self, users: int, words: Tensor, present: Tensor, h2: Tensor, liked: Tensor) -> None:
        super().__init__()
        self.text, self.present, self.h2, self.liked = words, present, h2, liked
        self.users, self.words = nn.Embedding(users, 50), nn.Embedding(int(words.max()) + 1, 50)
        for table in (self.users, self.words):
            nn.init.uniform_(table.weight, -0.05, 0.05)
        self.h1 = nn.Sequential(nn.Linear(50, 50), nn.BatchNorm1d(50), nn.ReLU())
        self.combine = nn.Linear(50 + h2.shape[1], 50)

    def f(self, items: Tensor) -> Tensor:
        present = self.present[items].float()
        kept = functional.dropout(present, 0.5, self.training)
        mean = (self.words(self.text[items]) * kept[..., None]).sum(1) / present.sum(1, keepdim=True).clamp(min=1)
        h2 = functional.dropout(10 * self.h2[items], 0.3, self.training)
        return self.combine(torch.cat([self.h1(mean), h2], dim=1)).relu()

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        vectors = self.f(items.flatten()).view(*items.shape, -1)
        return 10 * functional.cosine_similarity(self.users(users)[:, None], vectors, dim=2)

    def loss(self, users: Tensor, items: Tensor) -> Tensor:
        negatives = self.liked[torch.randint(len(self.liked), (len(users), 10))]
        scores = self(users, torch.cat([items[:, None], negatives], dim=1))
        return -functional.logsigmoid(scores[:, :1] - scores[:, 1:]).mean()


class PlainTmh(nn.Module):
    batch, rate = 64, 0.001  # likes; with their negatives, 128 pairs

    def __init__(self, words: Tensor, present: Tensor, sources: Tensor, real: Tensor, liked: Tensor) -> None:
        super().__init__()
        d, vocabulary = 75, int(words.max()) + 1
        self.text, self.present, self.sources, self.real, self.pool = words, present, sources, real, liked.unique()
        self.P, self.Q = nn.Embedding(len(sources), d), nn.Embedding(len(words), d)  # Q's source rows are H
        self.A, self.C = nn.Embedding(vocabulary, 2 * d), nn.Embedding(vocabulary, 2 * d)
        self.W, self.h = nn.Linear(2 * d, d), nn.Linear(3 * d, 1, bias=False)
        self.W_o, self.W_z, self.W_c = (nn.Linear(size, d, bias=False) for size in (2 * d, d, d))
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.01)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        shape, users, items = items.shape, users.repeat_interleave(items.shape[1]), items.flatten()
        x_i = self.Q(items)
        x_ui = torch.cat([self.P(users), x_i], dim=1)
        words, present = _trimmed(self.text[items], self.present[items])
        o = _attend(x_ui * 75**-0.5, self.A(words), self.C(words), present)
        sources, real = _trimmed(self.sources[users], self.real[users])
        x_j = self.Q(sources)
        c, z = _attend(x_i, x_j, x_j, real).relu(), self.W(x_ui).relu()
        return self.h(torch.cat([self.W_o(o), self.W_z(z), self.W_c(c)], dim=1)).view(shape)

    def loss(self, users: Tensor, items: Tensor) -> Tensor:
        logits = self(users, torch.stack([items, self.pool[torch.randint(len(self.pool), items.shape)]], dim=1))
        return functional.binary_cross_entropy_with_logits(logits, torch.tensor([1.0, 0.0]).expand_as(logits))


def _trimmed(padded: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    longest = int(present.sum(1).max())
    return padded[:, :longest], present[:, :longest]


def _attend(query: Tensor, keys: Tensor, values: Tensor, present: Tensor) -> Tensor:
    weights = (keys @ query[..., None])[..., 0].masked_fill(~present, -1e4).softmax(1) * present
    return (weights[:, None] @ values)[:, 0]

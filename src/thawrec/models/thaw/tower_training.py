"""Training the text tower: each like is predicted from the sum of the user's other likes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from thawrec.arrays import Array, spans, unit
from thawrec.config import FitOptions
from thawrec.data.dataset import Events, strength
from thawrec.models.sparse_training import TableAdam, distinct_rows
from thawrec.models.thaw.request import MOST_HISTORY
from thawrec.models.thaw.settings import TowerSettings
from thawrec.models.thaw.tower import Tower
from thawrec.models.training import torch_device, train
from thawrec.text.corpus import Texts

LIKES_PER_STEP = 8192  # at most; a small log is still cut into STEPS_PER_EPOCH
STEPS_PER_EPOCH = 30
FEWEST_USERS_PER_STEP = 16
LAZY_FROM = 50_000  # items. Plain Adam learns a little more, but each of its steps passes over all of them
FEWEST_NEGATIVES = 32  # of one domain
KEEP_WORDS, KEEP_FROZEN, KEEP_OWN = 0.5, 0.8, 0.5


class _Batch(NamedTuple):
    items: Array  # the distinct items of the step; `likes` and `negatives` are positions in it
    likes: Array
    weights: Array
    lengths: Array  # likes per user
    negatives: Array
    counts: list[int]  # of the negatives in each domain


def _untrained(texts: Texts, width: int, trust: float, seed: int) -> Tower:
    random, frozen_width = np.random.default_rng(seed), texts.frozen.shape[1]
    words = random.normal(0, 0.03, (texts.words.shape[1], width))
    frozen = random.normal(0, trust * (3 * max(frozen_width, 1)) ** -0.5, (frozen_width, width))
    own = random.standard_normal((len(texts), width), np.float32)
    own *= 1e-3  # not zero, so that an item with no text has a direction
    return Tower({"words": words, "frozen": frozen, "own": own})


class _Trainer:
    def __init__(
        self, texts: Texts, domain: Array, settings: TowerSettings, start: Tower, device: torch.device, seed: int
    ) -> None:
        self.texts, self.domain, self.settings, self.device = texts, domain, settings, device
        self.random = np.random.default_rng(seed)
        self.weights = {
            name: torch.tensor(start.arrays[name], dtype=torch.float32, device=device, requires_grad=True)
            for name in ("words", "frozen", "own")
        }
        # Drawing a fresh dropout mask for every item would take a third of the step.
        self.masks = (self.random.random((1024, texts.frozen.shape[1]), np.float32) < KEEP_FROZEN) / np.float32(
            KEEP_FROZEN
        )
        self.has_text = texts.frozen.any(axis=1) | (np.diff(texts.words.indptr) > 0)

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)

    def batches(self, likes: Events, steps_per_epoch: int, epochs: int) -> Iterator[_Batch]:
        _, starts, lengths = np.unique(likes.user, return_index=True, return_counts=True)
        liked, weights = np.unique(likes.item), strength(likes.weight)
        pools = [liked[self.domain[liked] == one] for one in range(self.domain.max() + 1)]
        each = max(self.settings.negatives * 2 // max(len(pools), 2), min(self.settings.negatives, FEWEST_NEGATIVES))
        by_domain = [likes.item[self.domain[likes.item] == one] for one in range(len(pools))]
        for _ in range(epochs):
            for users in np.array_split(self.random.permutation(len(starts)), steps_per_epoch):
                rows = spans(starts[users], lengths[users])
                negatives = [self.negatives(*one, each) for one in zip(pools, by_domain, strict=True)]
                counts = list(map(len, negatives))
                items, places = np.unique(np.concatenate([likes.item[rows], *negatives]), return_inverse=True)
                yield _Batch(items, places[: len(rows)], weights[rows], lengths[users], places[len(rows) :], counts)

    def negatives(self, items: Array, likes: Array, most: int) -> Array:
        """Distinct `items`, drawn evenly but for some that are drawn from `likes`, so as often as they are liked."""
        count = min(most, len(items))
        drawn, popular = self.random.choice(items, count, replace=False), int(count * self.settings.popular_negatives)
        return np.union1d(drawn[popular:], self.random.choice(likes, popular)) if popular else drawn

    def vectors(self, items: Array) -> torch.Tensor:
        words = self.texts.words[items]
        words.data *= (self.random.random(words.nnz) < KEEP_WORDS) / np.float32(KEEP_WORDS)
        words.eliminate_zeros()
        frozen = self.texts.frozen[items]
        frozen *= self.masks[self.random.integers(len(self.masks), size=len(items))]
        table, (places,) = distinct_rows(self.weights["words"], words.indices)
        total = functional.embedding_bag(
            places,
            table,
            self.tensor(words.indptr[:-1]).long(),
            mode="sum",
            per_sample_weights=self.tensor(words.data),
        ).addmm(self.tensor(frozen), self.weights["frozen"])
        own = np.flatnonzero((self.random.random(len(items)) < KEEP_OWN) | ~self.has_text[items])
        total = total.index_add_(0, self.tensor(own), distinct_rows(self.weights["own"], items[own])[0])
        return total * (total.square().sum(1, keepdim=True) + 1e-8).rsqrt()

    def loss(self, batch: _Batch) -> torch.Tensor:
        vectors = self.vectors(batch.items)
        owners = np.repeat(np.arange(len(batch.lengths)), batch.lengths)
        users, weights = self.tensor(owners), self.tensor(batch.weights)
        liked = vectors.index_select(0, self.tensor(batch.likes))
        sums = liked.new_zeros(len(batch.lengths), liked.shape[1]).index_add_(0, users, liked * weights[:, None])
        squares = sums.square().sum(1)
        # The cosine of a like with the sum of the user's other likes, without forming those sums.
        overlap = (sums.index_select(0, users) * liked).sum(1)
        rest = squares.index_select(0, users) - 2 * weights * overlap + weights**2
        positive = (overlap - weights) * rest.clamp(min=1e-2).rsqrt() / self.settings.temperature
        # Negatives meet the user's whole sum: one row of logits per user, not per like.
        logits = functional.normalize(sums) @ vectors[self.tensor(batch.negatives)].T / self.settings.temperature
        column = np.full(len(batch.items), -1)
        column[batch.negatives] = np.arange(len(batch.negatives))
        own = np.zeros((len(batch.lengths), len(batch.negatives) + 1), bool)
        own[owners, column[batch.likes]] = True
        # A like competes within its domain, as in a list. Telling domains apart is easy, and teaches nothing.
        by_domain = logits.masked_fill(self.tensor(own[:, :-1]), -1e4).split(batch.counts, dim=1)
        cells = owners * len(batch.counts) + self.domain[batch.items[batch.likes]]
        rivals = torch.stack([part.logsumexp(1) for part in by_domain], 1)
        negative = rivals.flatten().index_select(0, self.tensor(cells))
        return (functional.softplus(negative - positive) * weights).sum() / weights.sum()


def train_tower(
    likes: Events,
    texts: Texts,
    settings: TowerSettings,
    options: FitOptions,
    start: Tower | None = None,
    trust: float = 1.0,
    domain: Array | None = None,
) -> Tower:
    """Train for `settings.epochs`, from scratch or on from `start`.

    `trust` scales the encoder's part. Without each item's `domain`, all count as one.
    """
    likes = likes.latest(MOST_HISTORY)
    likes = likes[np.bincount(likes.user)[likes.user] > 1]  # a lone like has nothing to be predicted from
    users = len(np.unique(likes.user))
    steps = min(STEPS_PER_EPOCH, -(-users // FEWEST_USERS_PER_STEP))
    steps = max(steps, -(-len(likes) // LIKES_PER_STEP))
    with torch_device(options) as device:
        trainer = _Trainer(
            texts,
            np.zeros(len(texts), np.int32) if domain is None else domain,
            settings,
            start or _untrained(texts, settings.width, trust, options.seed),
            device,
            options.seed + 1 + bool(start),
        )
        rates = {"words": 1.0, "own": 1.0, "frozen": 0.4 * trust}
        groups = [{"params": [trainer.weights[name]], "lr": settings.learning_rate * rates[name]} for name in rates]
        batches = trainer.batches(likes, steps, settings.epochs if users else 0)
        optimiser = TableAdam(groups, settings.learning_rate, lazy=len(texts) > LAZY_FROM)
        train(batches, trainer.loss, [optimiser], steps * settings.epochs, "Training the text tower")
        arrays = {name: weight.detach().cpu().numpy() for name, weight in trainer.weights.items()}
    del trainer, optimiser
    vectors, trained = Tower(arrays).project(texts), np.bincount(likes.item, minlength=len(texts)) > 0
    np.add(vectors, arrays["own"], out=vectors, where=trained[:, None])
    return Tower(arrays | {"vectors": unit(vectors)})

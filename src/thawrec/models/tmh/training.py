"""Fits TMH's network, from the start or on from where it stands."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch

from thawrec.arrays import Array, Arrays
from thawrec.config import FitOptions
from thawrec.data.dataset import Events
from thawrec.models.papers.sequences import Sequences
from thawrec.models.scorer import Items
from thawrec.models.sparse_training import TableAdam
from thawrec.models.thaw.settings import TowerSettings
from thawrec.models.thaw.tower_training import train_tower
from thawrec.models.tmh.examples import Batch, Examples, shuffled
from thawrec.models.tmh.forward import LENGTH
from thawrec.models.tmh.network import TmhNetwork
from thawrec.models.tmh.new_items import texts_of
from thawrec.models.tmh.settings import TmhSettings
from thawrec.models.training import torch_device, train

SPREAD = 0.01  # of the first weights
RIVALS = 99  # of each validation like

Lessons = Callable[[], list[tuple[Examples, Array]]]  # each domain with its likes for one epoch


def first_weights(users: int, items: int, words: int, settings: TmhSettings, seed: int) -> Arrays:
    d, random = settings.width, np.random.default_rng(seed)
    shapes = {"Q": (items, d), "A": (words, 2 * d), "C": (words, 2 * d), "W": (d, 2 * d), "b": (d,)}
    shapes |= {"W_o": (d, 2 * d), "W_z": (d, d), "W_c": (d, d), "h": (3 * d,)}
    shapes |= {"P": (users, d)} if settings.published else {}
    weights = {name: SPREAD * random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    if not settings.published:
        for name in ("W", "W_o", "W_z", "W_c"):
            weights[name] *= (weights[name].shape[1] ** -0.5) / SPREAD
    return weights


def warm_vectors(likes: Events, items: Items, settings: TmhSettings, options: FitOptions) -> Array:
    """Item vectors from the text tower, which is denied whatever signal an ablation removes."""
    if not settings.transfer:  # a user in two domains becomes two users
        separate = np.unique(items.domain[likes.item].astype(np.int64) << 32 | likes.user, return_inverse=True)[1]
        likes = replace(likes, user=separate)[np.argsort(separate, kind="stable")]
    texts = texts_of(items, np.arange(len(items)), settings)
    tower = train_tower(likes, texts, TowerSettings(width=settings.width, epochs=settings.warm_epochs), options)
    return tower.vectors * np.float32(LENGTH)


def train_tmh(
    weights: Arrays,
    documents: Sequences,
    lessons: Lessons,
    validation: list[tuple[Examples, Array]],
    settings: TmhSettings,
    options: FitOptions,
) -> Arrays:
    """The weights after the epoch that ranks the `validation` likes best; without any, after the last epoch."""
    random = np.random.default_rng(options.seed)
    checks = [domain.batch(grid, RIVALS, random) for domain, likes in validation for grid in _validation_grids(likes)]
    best = weights

    def batches() -> Iterator[Batch]:
        nonlocal best
        scores: list[float] = []
        for epoch in range(settings.epochs):
            yield from shuffled(lessons(), random)
            scores.append(_quality(network, checks) if checks else epoch)
            if np.argmax(scores) == epoch:
                best = network.arrays()
            elif epoch - np.argmax(scores) >= settings.patience:
                return

    steps = settings.epochs * sum(domain.steps(len(likes)) for domain, likes in lessons())
    with torch_device(options) as device:
        network = TmhNetwork(weights, documents, settings).to(device)
        optimiser = TableAdam(network.parameters(), settings.rate, lazy=not settings.published)
        train(batches(), network.loss, [optimiser], steps, "Training TMH")
    return best


def _validation_grids(likes: Array) -> list[Array]:
    return [part[None] for part in np.split(likes, range(64, len(likes), 64)) if len(part)]


@torch.no_grad()
def _quality(network: TmhNetwork, checks: list[Batch]) -> float:
    """The summed discounted gain of each validation like among its rivals."""
    total = 0.0
    for batch in checks:
        positive, negative = (logits.cpu().numpy() for logits in network(batch, held_out=True))
        total += (1 / np.log2(2 + ((negative >= positive[..., None]) & batch.unseen).sum(axis=2))).sum()
    return total

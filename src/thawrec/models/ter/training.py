"""Fits TER's network."""

from collections.abc import Iterator

import numpy as np
import torch

from thawrec.arrays import Array, Arrays, unit
from thawrec.config import FitOptions
from thawrec.data.dataset import Dataset, Events, strength
from thawrec.models.papers.sequences import Sequences
from thawrec.models.sparse_training import TableAdam
from thawrec.models.ter.network import TerNetwork
from thawrec.models.ter.settings import TerSettings
from thawrec.models.training import torch_device, train

SHARING = 64  # likes per draw of negatives
FEWEST_STEPS = 32  # per epoch: on little data the batch shrinks


def train_ter(
    dataset: Dataset, texts: Sequences, words: int, h2: Array, settings: TerSettings, options: FitOptions
) -> tuple[Arrays, Array]:
    """The weights of the text function, and the users' vectors."""
    likes = dataset.likes
    size = settings.batch if settings.published else min(settings.batch, -(-len(likes) // FEWEST_STEPS))
    sharing = 1 if settings.published else min(SHARING, size)
    shape = (-(-min(size, len(likes)) // sharing), sharing)
    steps = settings.epochs * -(-len(likes) // (shape[0] * sharing))
    with torch_device(options) as device:
        network = TerNetwork(len(dataset.users), words, h2.shape[1], settings).to(device)
        frozen = torch.tensor(h2, device=device)
        train(
            _batches(likes, shape, settings, np.random.default_rng(options.seed)),
            lambda batch: network.loss(*batch, texts, frozen),
            [TableAdam(network.parameters(), settings.rate, lazy=not settings.published)],
            steps,
            "Training TER",
            final_rate=1 if settings.published else 0.1,
        )
    return network.weights(), unit(network.users.detach().cpu().numpy())


def _batches(
    likes: Events, shape: tuple[int, int], settings: TerSettings, random: np.random.Generator
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Users, their liked items, negatives and weights. Only items that someone likes are drawn as negatives."""
    items, counts = np.unique(likes.item, return_counts=True)
    chances = counts**settings.negative_power / (counts**settings.negative_power).sum()
    weights = strength(likes.weight)
    steps = -(-len(likes) // (shape[0] * shape[1]))
    for _ in range(settings.epochs):
        order = np.resize(random.permutation(len(likes)), (steps, *shape))
        drawn = random.choice(items, (steps, shape[0], settings.negatives), p=chances)
        for rows, negatives in zip(order, drawn, strict=True):
            yield likes.user[rows], likes.item[rows], negatives, weights[rows]

"""Which domains tell something about each other. Those that don't are kept in separate circles.

Two logs can share user ids by accident, or a section's clicks can be close to random. Learning from both at once
would then cost the other section a few percent.
"""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from thawrec.arrays import Array
from thawrec.data.dataset import Dataset
from thawrec.text.corpus import Texts

MOST_USERS, FEWEST_USERS = 2000, 500  # with fewer in common, finding no relation would prove nothing
MOST_DOMAINS = 8  # the largest are tested, and the others go with the very largest
BY_CHANCE = 4  # standard deviations


def _unusual_likeness(profiles: Any, lengths: Array) -> Array:
    """The cosines between users' profiles, less what anyone with that many likes would have."""
    products = profiles @ profiles.T
    products = products.toarray() if sp.issparse(products) else products
    shares = lengths / lengths.sum()
    products -= np.outer(shares, products.sum(axis=0))
    products -= np.outer(products.sum(axis=1), shares)
    scale = np.maximum(products.diagonal(), 1e-6) ** -0.5
    np.fill_diagonal(products, 0)
    return products * scale * scale[:, None]


def find_circles(dataset: Dataset, texts: Texts) -> Array:
    """Each domain's circle. Two domains are related if users who are alike in one are alike in the other."""
    count, likes = len(dataset.domains), dataset.likes
    if count == 1:
        return np.zeros(1, np.int32)
    from scipy.sparse.csgraph import connected_components

    domain, present = dataset.item_domain[likes.item], np.zeros((len(dataset.users), count), bool)
    present[likes.user, domain] = True
    users = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(present.sum(axis=1) > 1))[:MOST_USERS])
    present, sampled = present[users], np.flatnonzero(np.isin(likes.user, users))
    tested = [one for one in np.argsort(-present.sum(axis=0))[:MOST_DOMAINS] if present[:, one].sum() >= FEWEST_USERS]
    alike, related = {}, np.ones((count, count), bool)
    for one in tested:
        rows = sampled[domain[sampled] == one]
        cells = users.searchsorted(likes.user[rows]), likes.item[rows]
        liked = sp.csr_array((np.ones(len(rows), np.float32), cells), (len(users), len(texts)))
        by_text = liked @ (texts.frozen if texts.frozen.shape[1] else texts.words)
        alike[one] = _unusual_likeness(liked, liked.sum(axis=1)) + _unusual_likeness(by_text, liked.sum(axis=1))
        related[one] = related[:, one] = False
    for one, other in combinations(tested, 2):
        terms = alike[one] * alike[other]
        too_few = (present[:, one] & present[:, other]).sum() < FEWEST_USERS
        related[one, other] = too_few or terms.sum() > BY_CHANCE * np.sqrt(2 * np.vdot(terms, terms))
    related[np.setdiff1d(np.arange(count), tested), tested[0] if tested else 0] = True
    return connected_components(related, directed=False)[1].astype(np.int32)


def apart(dataset: Dataset, circles: Array) -> Dataset:
    """The same log with a separate user for each circle."""
    if not circles.any():
        return dataset
    events, users = dataset.events, len(dataset.users)
    circle = circles[dataset.item_domain[events.item]]
    events = replace(events, user=events.user + circle * np.int32(users))[np.argsort(circle, kind="stable")]
    return replace(dataset, users=pl.concat([dataset.users] * (circles.max() + 1)), events=events)


def weights_within(inside: Array, starts: Array, weights: Array) -> Array:
    """Each query's weights for the events `inside` a circle alone, or all of them if it likes nothing there."""
    own = weights * inside
    so_far = np.append(0, np.cumsum(own > 0))
    return np.where(np.repeat(so_far[starts[1:]] > so_far[starts[:-1]], np.diff(starts)), own, weights)

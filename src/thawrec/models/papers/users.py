"""A vector for any history, whether or not its user was there at fit time."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, Arrays, unit
from thawrec.models.scorer import Queries

Lookup = Callable[[Array], Array]  # from items to their vectors


def profiles(queries: Queries, vectors: Lookup, centre: Array) -> tuple[Array, Array]:
    """The direction of each history's weighted sum from `centre`, followed by a 1; and each one's total weight."""
    events = slice(queries.starts[0], queries.starts[-1])
    items, places = np.unique(queries.items[events], return_inverse=True)
    # A sparse product adds each row in its own order, so the result does not depend on the batch.
    shape = (queries.size, len(items))
    weights = sp.csr_array((queries.weights[events], places, queries.starts - queries.starts[0]), shape)
    sums = weights @ np.column_stack([vectors(items) - centre, np.ones(len(items), np.float32)])
    return np.column_stack([unit(sums[:, :-1]), np.ones(queries.size, np.float32)]), sums[:, -1]


class Users:
    """A user's vector is a linear map of their profile, plus what that map missed of their trained vector.

    So a history as it was at fit time gives the trained vector itself, and the user's own part fades as it grows.
    `fitted` holds `map` and `centre`. `personal` holds `own` and `weight`; without it, every user is folded in.
    """

    def __init__(self, fitted: Arrays, personal: Arrays) -> None:
        self._map, self._centre = fitted["map"], fitted["centre"]
        self.personal = {name: array.copy() for name, array in personal.items()}

    @staticmethod
    def scaled(width: int, length: float) -> Arrays:
        """`fitted` for vectors that are just the direction of the history, at this length."""
        return {"map": length * np.eye(width, width + 1, dtype=np.float32), "centre": np.zeros(width, np.float32)}

    @staticmethod
    def learn(trained: Array, histories: Queries, vectors: Array) -> tuple[Arrays, Arrays]:
        """The arrays for `trained` user vectors. The map is a ridge regression, drawn towards the identity."""
        width = vectors.shape[1]
        centre = vectors.mean(axis=0)
        inputs, weight = profiles(histories, vectors.__getitem__, centre)
        known, outputs = inputs[weight > 0].astype(np.float64), trained[weight > 0]
        prior = np.eye(width + 1, width) * np.linalg.norm(outputs) / np.sqrt(max(len(outputs), 1))
        solved = np.linalg.solve(known.T @ known + np.eye(width + 1), known.T @ outputs + prior).astype(np.float32)
        own = (trained - inputs @ solved) * (weight > 0)[:, None]
        return {"map": np.ascontiguousarray(solved.T), "centre": centre}, {"own": own, "weight": weight}

    def vectors(self, queries: Queries, items: Lookup) -> Array:
        inputs, weight = profiles(queries, items, self._centre)
        vectors = np.vecdot(inputs[:, None], self._map)
        if self.personal:
            rows = np.flatnonzero(queries.users >= 0)
            users = queries.users[rows]
            share = np.minimum(self.personal["weight"][users] / np.maximum(weight[rows], 1e-12), 1)
            vectors[rows] += share[:, None] * self.personal["own"][users]
        return vectors

    def forget(self, user: int) -> None:
        for array in self.personal.values():
            array[user : user + 1] = 0

"""A task as the peers take it: users and items by number, and likes as a sparse matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from tasks import Task

SCORES_AT_ONCE = 2**22


@dataclass
class Fitted:
    """A model that is ready to be asked, and the quickest ways to ask it."""

    variant: dict[str, Any]  # what tells it from the other models of the same fit
    users: Any  # the test's users, in the form that `one` and `many` take
    one: Callable[[Any], object]
    many: Callable[[Any], object]
    lists: Callable[[], pl.DataFrame]


class Matrices:
    """Items run from the other domains' to the target's and then the new ones, so each kind is a slice."""

    def __init__(self, task: Task, pooled: bool = True) -> None:
        """Without `pooled`, the other domains are left out."""
        domains = [*(domain for domain in task.text if pooled and domain != task.target), task.target]
        own_vectors = task.options.get("vector_column")
        tables = [
            pl.read_parquet(path).select(
                "item",
                *([pl.col(own_vectors).alias("vector")] if own_vectors else []),
                domain=pl.lit(domain),
                text=pl.concat_str(task.text[domain], separator=" ", ignore_nulls=True),
            )
            for domain in domains
            for path in task.all_items[domain]
        ]
        self.task, self.items = task, pl.concat(tables).with_row_index("column")
        start, self.known = (sum(map(len, tables[:count])) for count in (len(domains) - 1, len(domains)))
        self.candidates = slice(self.known if task.new_only else start, None)
        events = pl.concat(
            pl.read_parquet(task.interactions[domain], columns=["user", "item"]).with_columns(domain=pl.lit(domain))
            for domain in domains
        ).join(self.items.select("domain", "item", "column"), on=["domain", "item"])
        self.users = pl.concat([events["user"], task.test_users]).unique().sort()
        self.test = self.users.search_sorted(task.test_users).to_numpy().astype(np.int32)
        cells = self.users.search_sorted(events["user"]).to_numpy(), events["column"].to_numpy()
        everything = sp.csr_matrix((np.ones(len(events), np.float32), cells), (len(self.users), len(self.items))).sign()
        self.likes, self.seen = everything[:, : self.known], everything[:, self.candidates]
        self.popularity = np.asarray(self.seen.sum(axis=0))

    def by_scores(self, scores: Callable[[np.ndarray], np.ndarray], **variant: Any) -> Fitted:
        """For a model that gives `scores` of all candidates for some users."""

        def one(user: int) -> np.ndarray:
            row = scores(np.array([user]))[0]
            row[self.seen.indices[self.seen.indptr[user] : self.seen.indptr[user + 1]]] = -np.inf
            best = np.argpartition(row, -min(10, len(row)))[-10:]
            return best[np.argsort(-row[best])]

        return self.by_tops(lambda users, k: self._tops(scores, users, k), one, **variant)

    def by_tops(self, tops: Callable[[np.ndarray, int], np.ndarray], one: Callable, **variant: Any) -> Fitted:
        """For a model that gives each user's best candidates by number, with -1 where it runs out."""
        return Fitted(variant, self.test, one, lambda users: tops(users, 10), lambda: self._lists(tops))

    def popular(self, users: np.ndarray) -> np.ndarray:
        return self.popularity.repeat(len(users), axis=0)

    def _tops(self, scores: Callable[[np.ndarray], np.ndarray], users: np.ndarray, k: int) -> np.ndarray:
        parts, size = [], self.seen.shape[1]
        for block in np.array_split(users, 1 + len(users) * size // SCORES_AT_ONCE):
            found = scores(block)
            found[self.seen[block].nonzero()] = -np.inf
            best = np.argpartition(found, -min(k, size), axis=1)[:, -k:]
            parts.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(found, best, 1), axis=1), 1))
        return np.concatenate(parts)

    def _lists(self, tops: Callable[[np.ndarray, int], np.ndarray]) -> pl.DataFrame:
        """A user without likes gets what is popular, as any site would show them."""
        warm, frames = self.likes.getnnz(axis=1)[self.test] > 0, []
        for users, ask in (
            (self.test[warm], tops),
            (self.test[~warm], lambda *asked: self._tops(self.popular, *asked)),
        ):
            if len(users):
                best = ask(users, self.task.depth)
                rows, places = np.nonzero(best >= 0)
                items = self.items["item"][self.candidates].gather(best[rows, places])
                frames.append(pl.DataFrame({"user": self.users.gather(users[rows]), "item": items, "rank": places + 1}))
        seen = pl.read_parquet(self.task.interactions[self.task.target], columns=["user", "item"])
        return pl.concat(frames).join(seen, on=["user", "item"], how="anti")  # a list that runs short may end in those

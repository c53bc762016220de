"""Lists for many users, a block of them at a time, here or on a cluster."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from thawrec.arrays import Array
from thawrec.parallel import blocks, joined, map_parts, sending
from thawrec.progress import track
from thawrec.ranking.lists import DEPTH, recommended
from thawrec.ranking.people import known, numbered
from thawrec.ranking.reasons import because
from thawrec.ranking.request import ListOptions, Request, prepare, whole
from thawrec.ranking.results import Lists
from thawrec.ranking.users import as_asked, everyone, stored_user, user_ids
from thawrec.state.snapshot import Snapshot
from thawrec.state.state import State

CANDIDATES_PER_BLOCK = 2**15  # users times shortlist: enough to hide Python's costs, few enough to stay in cache
Block = tuple[Sequence[str], Lists, list[str] | None]  # users, their lists, and each row's reasons if asked for


class _Batch:
    """One request for many users. Make it, and pickle it, under the state's gate."""

    def __init__(self, state: State, options: ListOptions) -> None:
        self.state, self.options = state, options
        self._prepared = state.revision, prepare(state, options)

    @property
    def request(self) -> Request:
        if self._prepared[0] != self.state.revision:
            self._prepared = self.state.revision, prepare(self.state, self.options)
        return self._prepared[1]

    def __reduce__(self) -> tuple[Any, ...]:
        options = self.options.copy()
        if self.state.recipe.live.clock == "wall" and options.get("now") is None:  # not each worker's own clock
            options["now"] = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=self.request.now // 1000)
        return _unpickled, (Snapshot.of(self.state).joined(), type(self.state.scorer), options)

    def block(self, users: list[str] | Array) -> Block:
        """`users` are ids as they were asked for, or numbers."""
        state, domain = self.state, self.options.get("domain")
        with state.gate:  # a block at a time, so that a long job doesn't hold writers up
            state.catalogue.ids.names  # noqa: B018 (made under the gate, since results read it outside)
            if isinstance(users, list):
                separate = state.recipe.data.separate_users
                names = users
                people = known(state, [stored_user(state, name, domain) for name in names] if separate else names)
            else:
                keys = state.histories.users.series.gather(users)
                if keys.has_nulls():  # forgotten meanwhile
                    users, keys = users[keys.is_not_null().to_numpy()], keys.drop_nulls()
                names, people = as_asked(state, keys.to_list(), domain), numbered(state, users)
            lists = recommended(state, people, self.request)
            return names, lists, because(state, people.batch().queries, lists) if self.options.get("explain") else None


def _unpickled(snapshot: Snapshot, scorer: Any, options: ListOptions) -> _Batch:
    return _Batch(snapshot.state(scorer, None), options)


def recommended_blocks(
    state: State, users: Any, threads: int | None, options: ListOptions, ray: str | None = None
) -> Iterator[Block]:
    threads = state.recipe.options.threads if threads is None else whole("threads", threads, 1)
    with joined(ray):
        with state.gate, sending(ray):
            batch = _Batch(state, options)
            request = batch.request
            wanted = everyone(state, options.get("domain")) if users is None else user_ids(state, users)
            size = CANDIDATES_PER_BLOCK // (2 * max(DEPTH, min(request.offset + request.k, request.view.size)))
            parts = [wanted[part] for part in blocks(len(wanted), max(size, 1))] or [wanted]
            results = map_parts(_Batch.block, batch, parts, threads)
        yield from track(results, "Recommending", len(parts)) if len(parts) > 100 else results

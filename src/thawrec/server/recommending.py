"""/v1/recommend. Most of one list's cost is per call, so requests that arrive together are ranked together."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from thawrec.data.ids import as_id
from thawrec.server.bodies import ItemList, Recommend
from thawrec.server.endpoint import Endpoint
from thawrec.server.live import LiveModel
from thawrec.server.operations import Operation, lists_for

T = TypeVar("T")
SMALL = 200  # rows and named items
MOST_TOGETHER = 64
REMEMBERED_FILTERS = 8  # as many as the model keeps at the least


class RecommendEndpoint(Endpoint):
    """Nobody waits for company: a group is whoever asked in one turn of the event loop, with the same options."""

    def __init__(self, operation: Operation, live: LiveModel, writable: bool) -> None:
        super().__init__(operation, live, writable)
        self._groups: dict[bytes, list[tuple[str, asyncio.Future[bytes | None]]]] = {}
        self._scanned: deque[int] = deque(maxlen=REMEMBERED_FILTERS)

    async def read(self, *given: Any) -> bytes:
        body: Recommend = given[0]
        named = len(body.history or ()) + len(body.allow or ()) + len(body.exclude or ())
        if body.explain or body.k + 2 * body.offset + named > SMALL:
            return await super().read(body)
        if body.user is None or body.history is not None:
            return await self._soonest(body, self._work, body)
        shared = msgspec.structs.replace(body, user=None)
        group = self._groups.get(key := msgspec.json.encode(shared))
        if group is None:
            return await self._lead(body, shared, key)
        group.append((as_id(body.user), answer := asyncio.get_running_loop().create_future()))
        if len(group) + 1 == MOST_TOGETHER:
            del self._groups[key]
        return await answer or await super().read(body)  # if the group failed, each gets its own answer or error

    async def _lead(self, body: Recommend, shared: Recommend, key: bytes) -> bytes:
        """Let the other requests of this turn join, and then answer them all."""
        group = self._groups[key] = []
        await asyncio.sleep(0)
        if self._groups.get(key) is group:
            del self._groups[key]
        if not group:
            return await self._soonest(body, self._work, body)
        users = [as_id(body.user), *(user for user, _ in group)]
        others: list[Any] = [None] * len(group)
        try:
            lists = await self._soonest(body, lists_for, self._live.model, users, msgspec.to_builtins(shared))
            own, *others = (msgspec.json.encode(ItemList(rows)) for rows in lists)
        finally:
            for (_, answer), content in zip(group, others, strict=True):
                if not answer.cancelled():
                    answer.set_result(content)
        return own

    async def _soonest(self, body: Recommend, work: Callable[..., T], *arguments: Any) -> T:
        """Plain lists take less time than a hop to a thread. So do filtered ones, once the column has been scanned."""
        await self._live.catch_up()  # once for a group, whose requests have all arrived by now
        if body.cap or body.max_age or body.new_slots:
            return await self._live.run("read", work, *arguments)
        state = self._live.model.state
        scan = body.where and hash((msgspec.json.encode(body.where), id(state), state.revision))
        if not scan or scan in self._scanned:
            return work(*arguments)
        result = await self._live.run("read", work, *arguments)
        self._scanned.append(scan)
        return result

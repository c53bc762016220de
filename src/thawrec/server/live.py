"""One worker's Recommender: kept current, and worked on in threads so that the event loop stays free."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from thawrec.errors import ThawrecError
from thawrec.recommender import Recommender
from thawrec.server.problems import log, log_fault

T = TypeVar("T")
READERS = 4
POLL = 1.0  # seconds; an idle worker follows its folder too, so that no request meets a backlog


class LiveModel:
    def __init__(self, model: Recommender) -> None:
        self.model, self._fit_id = model, model.state.recipe.fit_id
        self.refused: str | None = None  # why the folder's newest model is not this one
        # Separate threads, so that a queue of writes or slow reads never holds up the others.
        self._pools = {"read": ThreadPoolExecutor(READERS), "write": ThreadPoolExecutor(1)}
        self._follower = ThreadPoolExecutor(1)
        self._refresh: tuple[Future[None], asyncio.Future[None]] | None = None

    def warm_up(self) -> None:
        """Load the tables and kernels of the requests that run on the event loop."""
        model = self.model
        model.state.warm_up()
        popular = model.recommend().to_polars().select("domain", "item").rows()
        list(model.recommend(history=popular[:2], exclude=popular[2:3]))
        list(model.recommend(allow=popular))

    async def catch_up(self) -> None:
        """Return once the model has every write that was acknowledged before this call."""
        if not (self.model.stale or self._is_refitted):
            return
        # A refresh that has begun may have missed such a write; one that is still queued serves all who wait.
        if self._refresh is None or self._refresh[0].running() or self._refresh[0].done():
            queued = self._follower.submit(self._follow)
            self._refresh = (queued, asyncio.wrap_future(queued))
        await asyncio.shield(self._refresh[1])

    @property
    def _is_refitted(self) -> bool:
        """A write takes in a refit too, so a refresh may find it already there."""
        return self.model.state.recipe.fit_id != self._fit_id

    def _follow(self) -> None:
        try:
            if self.model.refresh():
                self.refused = None
            if self._is_refitted:
                self._fit_id, self.refused = self.model.state.recipe.fit_id, None
                self.warm_up()
                log.info("Serving a refitted model.")
        except (ThawrecError, OSError) as error:
            self.refused = str(error)
            log.error("The previous model goes on. %s", error)
        except Exception as error:
            self.refused = f"Loading it failed with {type(error).__name__}."
            log_fault(error, "Loading the folder's changes")

    async def keep_current(self) -> None:
        while True:
            await asyncio.sleep(POLL)
            await self.catch_up()

    async def run(self, kind: str, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pools[kind], work, *arguments)

    def close(self) -> None:
        for pool in (*self._pools.values(), self._follower):
            pool.shutdown()

"""Work in parts: on threads, for kernels that release the GIL, or on a Ray cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from thawrec.errors import InputError
from thawrec.progress import track

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")
_sending = ContextVar("sending", default=False)


def thread_count(wanted: int | None) -> int:
    """`wanted`, or else the cores that this process may use."""
    return wanted or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def blocks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_threads(work: Callable[[T], R], parts: list[T], threads: int | None, description: str = "") -> Iterator[R]:
    """`work` on each part, in order; with a `description`, under a progress bar. Few results wait at a time."""
    count = min(thread_count(threads), len(parts))
    results = map(work, parts) if count <= 1 else _pooled(work, parts, count)
    return track(results, description, len(parts)) if description else results


def _pooled(work: Callable[[T], R], parts: Iterable[T], threads: int) -> Iterator[R]:
    from threadpoolctl import threadpool_limits

    # Each worker is already one of `threads`; BLAS threads on top of them would only fight for the cores.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for part in parts:
            running.append(pool.submit(work, part))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def map_parts(
    work: Callable[[S, T], R], shared: S, parts: list[T], threads: int | None, description: str = ""
) -> Iterator[R]:
    """As `map_threads`, for steps that may also run on other machines.

    `work`, `shared`, the parts and the results can be pickled, and `work` never writes to the arrays in `shared`.
    """
    if not _sending.get() or len(parts) < 2:
        return map_threads(partial(work, shared), parts, threads, description)
    from thawrec.cluster import map_cluster

    results = map_cluster(work, shared, parts)
    return track(results, description, len(parts)) if description else results


def joined(ray: str | None) -> AbstractContextManager[None]:
    """Be connected to the cluster at this address, if there is one."""
    if ray is None:
        return nullcontext()
    if not isinstance(ray, str):
        raise InputError(f'`ray` is the address of a cluster, such as "auto", not {ray!r}.')
    from thawrec.cluster import connected

    return connected(ray)


@contextmanager
def sending(ray: str | None) -> Iterator[None]:
    """With an address, which has been `joined`, this thread's calls of `map_parts` go to that cluster."""
    token = _sending.set(ray is not None)
    try:
        yield
    finally:
        _sending.reset(token)

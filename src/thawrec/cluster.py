"""`map_parts` on a Ray cluster. Only this module imports Ray, and only a `ray` option imports this module."""

import ctypes
import logging
import pickle
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

import thawrec
from thawrec.arrays import Array
from thawrec.errors import InputError, ThawrecError, missing_extra

try:
    import ray
except ModuleNotFoundError:
    raise missing_extra("Running on a Ray cluster", "ray") from None

TASK_SECONDS = 0.5  # long enough to hide the cost of a task, short enough to lose little with a worker
RETRIES = 5
IDLE_SECONDS = 10
_door, _guests = threading.RLock(), 0  # the blocks that share a connection of our making
_held: dict[Any, Any] = {}  # on a worker: the latest `shared`, by its reference
_release = threading.Timer(0, _held.clear)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a running cluster for the block, unless this process has joined one by itself. It never starts one."""
    global _guests
    with _door:
        if ours := _guests > 0 or not ray.is_initialized():
            if not _guests:
                _join(address)
            _guests += 1
    try:
        yield
    finally:
        with _door:
            _guests -= ours
            if ours and not _guests:
                ray.shutdown()


def _join(address: str) -> None:
    try:
        if address != "auto":
            _knock(address)
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise ThawrecError(f"Can't join the Ray cluster at {address}: {error}") from None


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    try:
        place = urlsplit(f"//{address}")
        host, port = place.hostname, place.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(f"`ray` is auto, or the HOST:PORT of a running cluster's head, not {address!r}.")
    socket.create_connection((host, port), timeout=10).close()


class _Parcel(NamedTuple):
    """A pickle with its arrays apart, so that the workers of a node share one copy of them."""

    version: str
    pickled: bytes
    buffers: list[Array]

    @classmethod
    def of(cls, content: Any) -> "_Parcel":
        buffers: list[pickle.PickleBuffer] = []
        pickled = ray.cloudpickle.dumps(content, 5, buffers.append)
        return cls(thawrec.__version__, pickled, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])

    def opened(self) -> Any:
        if self.version != thawrec.__version__:
            raise ThawrecError(f"A Ray node has thawrec {thawrec.__version__}, not {self.version}. Install the same.")
        return pickle.loads(self.pickled, buffers=map(_as_if_writable, self.buffers))


def _as_if_writable(buffer: Array) -> Any:
    """Ray's arrays are read-only, for which numba would compile each kernel again, or refuse to."""
    alias: Any = (ctypes.c_char * len(buffer)).from_address(buffer.ctypes.data)
    alias.owner = buffer
    return alias


def _run(references: list[Any], parts: list[Any]) -> tuple[bytes, float]:
    """On a worker. Returns the pickled results, so that they arrive writable, and the seconds that one part took."""
    global _release
    _release.cancel()
    try:
        if (opened := _held.get(references[0])) is None:
            _held.clear()
            opened = _held[references[0]] = ray.get(references[0]).opened()
        (work, shared), start = opened, time.perf_counter()
        results = [work(shared, part) for part in parts]
        return ray.cloudpickle.dumps(results), (time.perf_counter() - start) / len(parts)
    finally:
        _release = threading.Timer(IDLE_SECONDS, _held.clear)  # or an idle worker would pin it in the object store
        _release.daemon = True
        _release.start()


def map_cluster(work: Callable[[Any, Any], Any], shared: Any, parts: list[Any]) -> Iterator[Any]:
    """`shared` is copied before this returns. Results come in order, and few of them wait at a time."""
    with _explained():
        return _results(ray.put(_Parcel.of((work, shared))), parts)


def _results(reference: Any, parts: list[Any]) -> Iterator[Any]:
    # Every step is safe to repeat.
    task = ray.remote(num_cpus=1, max_retries=RETRIES, retry_exceptions=True)(_run)
    running: deque[Any] = deque()
    sent, size = 0, 1
    try:
        while running or sent < len(parts):
            with _explained():
                room = 2 * max(int(ray.cluster_resources().get("CPU", 0)), 1)  # nodes may come and go
                while sent < len(parts) and len(running) < room:
                    group = parts[sent : sent + min(size, -((sent - len(parts)) // room))]
                    running.append(task.remote([reference], group))  # in a list, or Ray would unpack it for each task
                    sent += len(group)
                pickled, seconds = ray.get(running.popleft())
            size = max(1, int(min(4 * size, TASK_SECONDS / max(seconds, 1e-6))))
            yield from pickle.loads(pickled)
    finally:
        for unwanted in running if ray.is_initialized() else ():
            ray.cancel(unwanted)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), ThawrecError):
            raise cause from None
        reason = repr(cause) if cause else str(error).strip().splitlines()[-1]
        raise ThawrecError(f"A step failed on the Ray cluster: {reason}") from error

"""Many readers or one writer."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    """`with gate:` reads and `with gate.closed():` writes. Neither nests. A waiting writer goes before new readers."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._readers: list[None] = []  # append and pop are atomic, so leaving needs no lock

    def __enter__(self) -> None:
        with self._turn:
            self._readers.append(None)

    def __exit__(self, *error: object) -> None:
        self._readers.pop()

    @contextmanager
    def closed(self) -> Iterator[None]:
        with self._turn:
            while self._readers:
                time.sleep(0.0001)
            yield

"""Many readers or one writer."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from thawrec.errors import ThawrecError


class Gate:
    """`with gate:` reads and `with gate.closed():` writes. Neither nests. A waiting writer goes before new readers."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._readers: list[None] = []  # append and pop are atomic, so leaving needs no lock
        self._torn = False

    def __enter__(self) -> None:
        with self._turn:
            if self._torn:
                self.check()
            self._readers.append(None)

    def __exit__(self, *error: object) -> None:
        self._readers.pop()

    def check(self) -> None:
        if self._torn:
            raise ThawrecError(
                "A change to this model was interrupted half way, so it can't be used. Load or fit it again."
            )

    @contextmanager
    def closed(self) -> Iterator[None]:
        with self._turn:
            self.check()
            while self._readers:
                time.sleep(0.0001)
            self._torn = True  # and it stays so if the writer raises, since kernels check no bounds
            yield
            self._torn = False

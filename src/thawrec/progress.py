"""Progress bars and notes for long work. Both go to standard error; bars only when it is a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `steps`, with a bar that disappears when they end."""
    if total == 1 or not sys.stderr.isatty():
        yield from steps
        return
    from rich import progress
    from rich.console import Console

    yield from progress.track(steps, description, total, console=Console(stderr=True), transient=True)


def note(message: str) -> None:
    """Tell the user about a choice made for them."""
    print(message, file=sys.stderr)

"""The `thawrec` command. Its modules import heavy libraries inside functions, so that `--help` is instant."""

import atexit
import gc
import sys
from importlib import import_module

from thawrec.cli.app import app
from thawrec.errors import ThawrecError

# Each module adds its commands, in the order that `--help` shows.
for _module in ("demo", "check", "fit", "evaluate", "serve", "asking", "changing", "papers"):
    import_module(f"{__name__}.{_module}")


def main() -> None:
    # Imports make many objects and little garbage; looking through them is a large part of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (ThawrecError, OSError, UnicodeEncodeError) as error:
        sys.exit(f"Error: {error}")

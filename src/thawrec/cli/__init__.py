"""The `thawrec` command. Its modules import heavy libraries inside functions, so that `--help` is instant."""

import atexit
import gc
import pkgutil
import sys
from importlib import import_module

from thawrec.cli.app import app
from thawrec.errors import ThawrecError

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def main() -> None:
    # Imports make many objects and little garbage; looking through them is a large part of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (ThawrecError, OSError, UnicodeEncodeError) as error:
        sys.exit(f"Error: {error}")

"""The `thawrec` command. Its modules import heavy libraries inside functions, so that `--help` is instant."""

import pkgutil
import sys
from importlib import import_module

from thawrec.cli.app import app
from thawrec.errors import ThawrecError

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def main() -> None:
    try:
        app()
    except (ThawrecError, OSError) as error:
        sys.exit(f"Error: {error}")

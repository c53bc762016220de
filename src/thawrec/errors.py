"""The errors that thawrec raises on purpose. The CLI and the server show their message and no traceback."""

import difflib
from collections.abc import Iterable


class ThawrecError(Exception):
    """Something that the user can put right; the message says how."""


class InputError(ThawrecError, ValueError):
    """A table, option or request that can't be used as given."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among the valid ones."""
    names = list(valid)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Valid: {', '.join(names) or 'none'}.")


def missing_extra(feature: str, extra: str) -> ThawrecError:
    return ThawrecError(f'{feature} needs the "{extra}" extra: in a clone of thawrec, run pip install ".[{extra}]".')

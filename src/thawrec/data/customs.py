"""Where a log's other events or columns change what a type of event means."""

import re
from collections import Counter
from collections.abc import Mapping

import polars as pl

from thawrec.data.context import Context
from thawrec.data.feedback import Meaning
from thawrec.data.names import QUANTITIES, RESPONSES, key
from thawrec.data.options import DataOptions, listed
from thawrec.errors import InputError

RETURNS = ("return", "returned")
_LENDING = re.compile(r"loan|borrow|^lent$|^rent(al|ed)?$|^renew(al|ed)?$|^overdue$|^checkedout$|^check(ed)?in$")
_USUAL = DataOptions()
_PURCHASE = Meaning("purchase", _USUAL).weight


def settle_returns(logs: Mapping[str, Counter[str]], context: Context) -> None:
    """In a log of loans, a return is the end of a loan and no dislike. `logs` has each log's count of types."""
    options = context.options
    if set(RETURNS) & set(map(key, [*options.weights, *listed(options.dislikes)])):
        return
    lending = [name for name, types in logs.items() if _is_lending(types)]
    if not lending:
        return
    returning = [name for name, types in logs.items() if set(RETURNS) & set(map(key, types))]
    if shops := [name for name in returning if name not in lending]:
        if len(shops) == len(returning):
            return
        raise InputError(
            f"A return ends a loan in {lending[0]}, but is a dislike in {shops[0]}. "
            "Give one of the two types another name, or choose for both with the option weights or dislikes."
        )
    context.change(weights=options.weights | dict.fromkeys(RETURNS, 1.0))
    if returning:
        context.notes.append(f"{returning[0]} is a log of loans, so a return is no dislike (option dislikes).")


def _is_lending(types: Counter[str]) -> bool:
    counts: Counter[str] = Counter()
    for name, count in types.items():
        bought = Meaning(name, _USUAL).weight == _PURCHASE
        name = key(name)
        counts[
            "purchase" if bought else "loan" if _LENDING.search(name) else "return" if name in RETURNS else name
        ] += count
    # A library gets most things back, and a shop doesn't. Both have checkouts.
    most_return = counts["return"] > 0.6 * (counts["checkout"] or types.total())
    return counts["loan"] > counts["purchase"] or (most_return and not counts["purchase"])


def reconciled(types: pl.Series, weights: pl.Series, column: str) -> tuple[pl.Series, pl.Series]:
    """Types and weights, where the weight `column` counts one kind of event and its 0 says nothing of the others."""
    meanings = {name: Meaning(name, _USUAL) for name in types.drop_nulls().unique()}
    if key(column) in QUANTITIES:
        others = [name for name, meaning in meanings.items() if meaning.weight < _PURCHASE]
    elif key(column) in RESPONSES:
        others = [name for name, meaning in meanings.items() if meaning.weight > 1]
        shown = [name for name, meaning in meanings.items() if meaning.impression]
        types = types.set((types.is_in(shown) & (weights > 0)).fill_null(False), "click")
    else:
        return types, weights
    return types, weights.set((types.is_in(others) & (weights == 0)).fill_null(False), 1)

"""From the items that a request names to rows. Plain ids and pairs are looked up in bulk, and the rest one by one."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from thawrec.arrays import Array
from thawrec.data.ids import as_id
from thawrec.ranking.results import ExplainedRow, Row
from thawrec.state.catalogue import Catalogue, named

_PLAIN = {str, int, np.str_, np.int32, np.int64}


def _by_domain(catalogue: Catalogue, references: list[Any], domains: Sequence[int]) -> Array | None:
    """Each reference's row or -1, once for each of `domains`; None if they can't be found in bulk."""
    with suppress(TypeError):  # joining is the quickest test that all are text
        ids = references if "".join(references).isascii() else list(map(as_id, references))
        return catalogue.rows_in(domains, ids)
    kinds = set(map(type, references))
    if kinds <= _PLAIN:
        return _by_domain(catalogue, list(map(str, references)), domains)
    if kinds == {dict} and all("item" in reference for reference in references):
        if all(reference.get("domain") is None for reference in references):
            ids = [reference["item"] for reference in references]
            return _by_domain(catalogue, ids, domains) if set(map(type, ids)) <= _PLAIN else None
        pairs = [(reference.get("domain"), reference["item"]) for reference in references]
        return _by_domain(catalogue, pairs, domains)
    if kinds <= {Row, ExplainedRow}:
        return _by_domain(catalogue, [(row.domain, row.item) for row in references], domains)
    if kinds <= {tuple, list}:
        with suppress(TypeError, ValueError):
            if (rows := catalogue.rows(references)).min() >= 0:
                return rows[None]
    return None


def every_match(catalogue: Catalogue, references: list[Any], domains: list[int]) -> Array:
    """All the rows of `domains` that `references` can mean, and perhaps some of others."""
    if (rows := _by_domain(catalogue, references, domains)) is None:
        return np.array([row for reference in references for row in catalogue.matches(reference)], np.int32)
    return rows[rows >= 0]


def resolved(catalogue: Catalogue, references: list[Any], prefer: Any) -> tuple[Array, list[str]]:
    """`catalogue.find` of each reference, and the ids of the unknown ones."""
    if len(references) == 1 or (found := _by_domain(catalogue, references, range(len(catalogue.domains)))) is None:
        each = [catalogue.find(reference, prefer) for reference in references]
        return np.array(each, np.int32), [named(one)[1] for one, row in zip(references, each, strict=True) if row < 0]
    if len(found) == 1:
        rows = found[0]
    elif np.count_nonzero((rows := np.maximum.reduce(found)) + 1) < np.count_nonzero(found + 1):
        shared = np.flatnonzero((found >= 0).sum(axis=0) > 1)
        rows[shared] = found[catalogue.domains.index(prefer)][shared] if prefer in catalogue.domains else -1
        for place in shared[rows[shared] < 0].tolist():
            catalogue.find(references[place], prefer)  # raises, and says how to name the domain
    return rows, [named(references[place])[1] for place in (rows < 0).nonzero()[0].tolist()]

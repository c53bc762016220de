"""A State as plain arrays, which is how it goes to disk and to other machines."""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from thawrec.arrays import Array, Arrays, prefixed, under
from thawrec.models.activity import Activity
from thawrec.models.scorer import Items, Scorer
from thawrec.state.catalogue import Catalogue
from thawrec.state.changes import Marks
from thawrec.state.histories import Histories
from thawrec.state.recipe import Recipe
from thawrec.state.state import State
from thawrec.text.corpus import Corpus
from thawrec.text.encoders import Encoder


class Snapshot(NamedTuple):
    recipe: Recipe
    fitted: Arrays
    changing: Mapping[str, Any]  # arrays; before `joined`, some are lists of pieces
    table: Array  # the item table as the bytes of a Parquet file, which most requests never read
    ids: pl.Series
    users: pl.Series
    marks: Marks

    @classmethod
    def of(cls, state: State) -> "Snapshot":
        """It shares the state's arrays, so it holds only until the next write."""
        items, histories = state.items, state.histories
        fitted = prefixed("corpus", items.corpus.fitted) | prefixed("scorer", state.scorer.fitted)
        changing = prefixed("corpus", items.corpus.added()) | prefixed("scorer", state.scorer.added_arrays())
        changing |= prefixed("catalogue", state.catalogue.arrays()) | prefixed("histories", histories.arrays())
        changing |= prefixed("activity", items.activity.arrays())
        file = io.BytesIO()
        state.catalogue.columns.rows().write_parquet(file)
        table = np.frombuffer(file.getbuffer(), np.uint8)
        return cls(
            state.recipe, fitted, changing, table, state.catalogue.ids.series, histories.users.series, state.marks
        )

    def joined(self) -> "Snapshot":
        whole = {name: np.concatenate(part) if isinstance(part, list) else part for name, part in self.changing.items()}
        return self._replace(changing=whole)

    def state(self, scorer: type[Scorer], encoder: Encoder | None) -> State:
        recipe, fitted, changing, table = self.recipe, self.fitted, self.changing, self.table
        catalogue = Catalogue(
            recipe.domains, self.ids, under("catalogue", changing), lambda: pl.scan_parquet(table.tobytes())
        )
        corpus = Corpus(under("corpus", fitted), under("corpus", changing), encoder)
        items = Items(catalogue.domain[catalogue.lead], corpus, Activity(under("activity", changing)))
        histories = Histories(self.users, under("histories", changing))
        fit = scorer(items, scorer.Settings.pick(recipe.settings), under("scorer", fitted), under("scorer", changing))
        return State(recipe, fit, catalogue, histories, self.marks)

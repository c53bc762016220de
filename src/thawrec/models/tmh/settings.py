"""TMH's options."""

from typing import Annotated, Any, ClassVar

import msgspec

from thawrec.config import Count, Positive
from thawrec.models.papers.settings import PaperSettings, Size


class TmhSettings(PaperSettings, frozen=True, kw_only=True):
    PAPER: ClassVar[dict[str, Any]] = {
        "width": 75,
        "vocabulary": 8000,
        "words": 100,
        "sources": 1000,
        "epochs": 50,
        "patience": 3,
        "batch": 128,
        "rate": 0.001,
        "negatives": 1,
    }

    memory: bool = True
    transfer: bool = True
    width: Size = 75
    vocabulary: Count = 8000
    words: Size = 32  # per document
    sources: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 50  # TNet looks at a user's latest source items
    warm_epochs: Count = 6  # of the text tower that the vectors start from; the paper has none
    epochs: Count = 6  # at most
    patience: Count = 2  # epochs without a better validation score, after which training stops
    batch: Count = 9216  # pairs, liked or not
    rate: Positive = 0.001
    negatives: Size = 8

    @property
    def source_share(self) -> float:
        """What a source item counts for in x_u. In the paper, source items reach the score through TNet alone."""
        return 0.3 if self.transfer and not self.published else 0

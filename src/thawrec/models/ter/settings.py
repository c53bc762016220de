"""TER's options."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from thawrec.config import Count, Positive, Share
from thawrec.errors import InputError
from thawrec.models.papers.settings import Dropout, PaperSettings, Size


class TerSettings(PaperSettings, frozen=True, kw_only=True):
    PAPER: ClassVar[dict[str, Any]] = {
        "width": 50,
        "epochs": 20,
        "batch": 512,
        "rate": 0.01,
        "negatives": 10,
        "negative_power": 1,
        "word_dropout": 0.5,
        "h2_dropout": 0.3,
    }

    text_model: Literal["mov", "cnn"] = "mov"
    pretrained: bool = True
    h2: Literal["encoder", "paragraphs"] = "encoder"
    unlabelled: str | None = None  # a file of further texts for the paragraph vectors
    width: Size = 96
    words: Count = 300  # read from the start of each text
    epochs: Count = 20
    batch: Count = 4096
    rate: Positive = 0.01
    negatives: Size = 32
    negative_power: Share = 1  # negatives are drawn by their number of likes to this power
    word_dropout: Dropout = 0.6
    h2_dropout: Dropout = 0.3

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        settings = super().pick(values)
        if settings.h2 == "paragraphs" and not settings.pretrained:
            raise InputError("h2=paragraphs needs pretrained=true: plain TER has no h2.")
        if settings.unlabelled is not None and settings.h2 != "paragraphs":
            raise InputError("Unlabelled text trains paragraph vectors, so it needs h2=paragraphs.")
        return settings

"""The settings of `thaw`. docs/model.md says what each one does."""

from typing import Annotated

import msgspec

from thawrec.config import Count, Options, Positive, Share


class TowerSettings(Options, frozen=True, kw_only=True):
    width: Annotated[int, msgspec.Meta(ge=1, le=2048)] = 256
    epochs: Annotated[int, msgspec.Meta(ge=0)] = 12
    learning_rate: Positive = 5e-3
    temperature: Positive = 0.12
    negatives: Count = 512
    popular_negatives: Share = 0


class ThawSettings(TowerSettings, frozen=True, kw_only=True):
    neighbours: Annotated[int, msgspec.Meta(ge=1, le=512)] = 64
    companions: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 256
    ridge: Positive = 2.0
    text_weight: Positive = 0.5
    ranker_steps: Annotated[int, msgspec.Meta(ge=0)] = 1200
    ranker_width: Annotated[int, msgspec.Meta(ge=32, le=512, multiple_of=32)] = 64
    rounds: Annotated[int, msgspec.Meta(ge=1, le=16)] = 1
    depth: Annotated[int, msgspec.Meta(ge=1, le=16)] = 1

"""Settings with two sets of defaults: ours and the paper's."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import msgspec

from thawrec.config import Options

Dropout = Annotated[float, msgspec.Meta(ge=0, le=0.95)]
Size = Annotated[int, msgspec.Meta(ge=1, le=1024)]


class PaperSettings(Options, frozen=True, kw_only=True):
    """With `published`, the values in `PAPER` replace the defaults. What the user sets still comes first."""

    PAPER: ClassVar[dict[str, Any]] = {}

    published: bool = False

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        settings = super().pick(values)
        return super().pick(cls.PAPER | dict(values)) if settings.published else settings

    def named(self, model: str) -> str:
        """`model` and its settings in words. Published settings that were changed say so."""
        if not self.published:
            return f"{model}, thawrec's settings"
        changed = [
            f"{name}={getattr(self, name)}" for name, value in self.PAPER.items() if getattr(self, name) != value
        ]
        return f"{model}, published settings" + (f" but {', '.join(changed)}" if changed else "")

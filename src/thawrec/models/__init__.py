"""The models by name. Each is imported only when asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

from thawrec.errors import unknown

if TYPE_CHECKING:
    from thawrec.models.scorer import Scorer

MODELS = {
    "thaw": ("thaw.scorer", "Thaw"),
    "ter": ("ter.scorer", "Ter"),
    "tmh": ("tmh.scorer", "Tmh"),
    "content": ("baselines", "Content"),
    "popular": ("baselines", "Popular"),
}


def named_scorer(name: str) -> "type[Scorer]":
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    module, scorer = MODELS[name]
    return getattr(import_module(f"{__name__}.{module}"), scorer)

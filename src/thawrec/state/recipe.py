"""How a model was fitted: what its manifest records, and what it needs to read later rows the same way."""

from typing import Any, Literal

import msgspec

from thawrec.arrays import Array
from thawrec.config import FitOptions, Options
from thawrec.data.options import DataOptions
from thawrec.errors import InputError
from thawrec.models import named_scorer
from thawrec.models.scorer import Scorer
from thawrec.text.encoders import Encoder, named_encoder


class LiveOptions(Options, frozen=True, kw_only=True):
    """How the catalogue behaves, whatever the model."""

    group: str | None = None  # the item column that a product's variants share
    max_age: str | None = None  # older items are not listed
    window: str | None = None  # older events only count as seen
    clock: Literal["auto", "wall", "log"] = "auto"  # "now" is the computer's time, or the latest event's


class Recipe(msgspec.Struct, frozen=True):
    fit_id: str  # names the `fitted` arrays, so that a save can link to them
    read_at: int  # the computer's clock when the data was read
    options: FitOptions
    data: DataOptions
    live: LiveOptions  # with `clock` resolved
    settings: dict[str, Any]
    calendar: bool
    domains: list[str]
    own_model: bool  # the user's Scorer, which `options.model` only names
    own_encoder: bool  # likewise
    local: bool  # as in Tables


def scorer_class(model: Any) -> type[Scorer]:
    if isinstance(model, str):
        return named_scorer(model)
    if isinstance(model, type) and issubclass(model, Scorer):
        return model
    raise InputError(f"`model` is a model's name or a subclass of thawrec.Scorer, not {model!r}.")


class _AbsentEncoder:
    """Stands in for the user's own encoder, which a saved model can't hold. Most requests never need it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def encode(self, texts: list[str]) -> Array:
        raise InputError(f"This needs your encoder {self.name!r}. In Python, pass it: thawrec.load(..., encoder=...).")


def encoder_for(recipe: Recipe, own: Encoder | None, device: str = "cpu") -> Encoder | None:
    """Only a fit names a device: a loaded model never imports PyTorch, and may be where there is no GPU."""
    name = recipe.options.encoder
    if name == "none":
        return None
    if own is not None and (not recipe.own_encoder or getattr(own, "name", None) != name):
        raise InputError(f"The model was fitted with the encoder {name!r}, and another one's vectors would not match.")
    if recipe.own_encoder:
        return own or _AbsentEncoder(name)
    return named_encoder(name, recipe.options.threads, device)

"""Which settings `tune` searches, and between what values."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from thawrec.errors import InputError
from thawrec.fitting import choose

if TYPE_CHECKING:
    import optuna

# Each setting has a range, searched on a log scale if it is above zero, or choices.
Space = Mapping[str, tuple[float, float] | list[Any]]

_TOWER: Space = {"epochs": (4, 24), "learning_rate": (0.002, 0.012), "temperature": (0.06, 0.25)}
SPACES: dict[str, Space] = {
    "thaw": {"neighbours": (24, 160), "ridge": (0.5, 8.0), "text_weight": (0.15, 1.5), **_TOWER},
    "ter": {
        "width": (32, 192),
        "epochs": (8, 40),
        "rate": (0.003, 0.03),
        "negatives": (8, 64),
        "word_dropout": (0.25, 0.75),
        "negative_power": (0.0, 1.0),
    },
    "tmh": {"width": (32, 128), "rate": (0.0005, 0.008), "negatives": (2, 16), "warm_epochs": (3, 16)},
}


def search_space(options: dict[str, Any], given: Space | None) -> Space:
    """`given`, checked; or else the model's usual space, less what `options` fix."""
    choices = choose(options)
    space = given
    if space is None:
        without_tower = choices.options.model == "thaw" and not getattr(choices.settings, "epochs", 0)
        usual = SPACES.get(choices.options.model, {})
        space = {name: usual[name] for name in usual if name not in options and not (without_tower and name in _TOWER)}
    if not space:
        raise InputError(f"{choices.options.model} has no settings left to search. In Python, `space` can name some.")
    for name, values in space.items():
        ranged = isinstance(values, tuple) and len(values) == 2 and all(isinstance(end, int | float) for end in values)
        if not (values[0] <= values[1] if ranged else isinstance(values, list) and values):
            raise InputError(f"The space of {name} must be a (low, high) pair or a list of choices, not {values!r}.")
        for value in values:
            choose(options | {name: value})
    return space


def suggest(trial: "optuna.Trial", space: Space) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, values in space.items():
        if isinstance(values, list):
            settings[name] = trial.suggest_categorical(name, values)
        elif isinstance(values[0], int) and isinstance(values[1], int):
            settings[name] = trial.suggest_int(name, values[0], values[1], log=values[0] > 0)
        else:
            settings[name] = float(f"{trial.suggest_float(name, *values, log=values[0] > 0):.3g}")
    return settings

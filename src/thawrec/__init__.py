"""Recommend items that have text: new ones too, and across domains.

Each name is imported on first use, so that `import thawrec` and the command line start at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thawrec.config import Options as Options
    from thawrec.errors import InputError as InputError
    from thawrec.errors import ThawrecError as ThawrecError
    from thawrec.evaluation import evaluate as evaluate
    from thawrec.evaluation import tune as tune
    from thawrec.fitting import fit as fit
    from thawrec.models.scorer import Scorer as Scorer
    from thawrec.ranking.results import Recommendations as Recommendations
    from thawrec.recommender import Recommender as Recommender
    from thawrec.recommender import load as load
    from thawrec.text.encoders import Encoder as Encoder

_HOMES = {
    "fit": "fitting",
    "load": "recommender",
    "evaluate": "evaluation",
    "tune": "evaluation",
    "Recommender": "recommender",
    "Recommendations": "ranking.results",
    "Scorer": "models.scorer",
    "Encoder": "text.encoders",
    "Options": "config",
    "InputError": "errors",
    "ThawrecError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

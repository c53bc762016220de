"""The options of an evaluation. Their names differ from those of any model, since users give one flat set."""

import re
from datetime import date
from typing import Annotated

import msgspec

from thawrec.config import Count, Options
from thawrec.data.options import listed, plain
from thawrec.errors import InputError, unknown

TOP_K = {
    "ndcg": "nDCG",
    "recall": "Recall",
    "precision": "Precision",
    "hit_rate": "Hit rate",
    "mrr": "MRR",
    "map": "MAP",
}
WHOLE_RANKING = {"auc": "AUC", "map": "MAP"}
OF_LISTS = {"coverage": "Coverage", "novelty": "Novelty", "new_share": "New items"}
SAMPLED = "sampled_"
_OF_SAMPLES = ("ndcg", "hit_rate", "mrr")  # with one held-out item in each sample, the others would repeat these

Cutoff = Annotated[int, msgspec.Meta(ge=1, le=1000)]
Whole = Annotated[int, msgspec.Meta(ge=0)]


class EvaluationOptions(Options, frozen=True, kw_only=True):
    split: str | None = None
    test_share: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    cut: int | str | None = None
    known_events: Whole = 0
    new_only: bool = False
    replay_steps: Count = 1000
    sampled: Annotated[int, msgspec.Meta(ge=1, le=10_000)] | None = None
    k: Cutoff | Annotated[list[Cutoff], msgspec.Meta(min_length=1, max_length=20)] = msgspec.field(
        default_factory=lambda: [10, 20]
    )
    metric: str | None = None
    seeds: Annotated[int, msgspec.Meta(ge=1, le=100)] = 1
    measure_transfer: bool = True
    max_users: Count = 100_000
    auc_pairs: Whole = 25_000_000
    examples: Annotated[int, msgspec.Meta(ge=0, le=100)] = 6

    @classmethod
    def read(cls, values: dict[str, object]) -> "EvaluationOptions":
        """As `pick`, and a cut may be a date, as from TOML, and `k` text with commas, as from `--set`."""
        values = plain(values)
        cut, k = values.get("cut"), values.get("k")
        values = values | {"k": listed(k)} if isinstance(k, str) else values
        options = cls.pick(values | {"cut": cut.isoformat() if isinstance(cut, date) else cut})
        options.named_metric(options.main_metric)
        return options

    @property
    def cutoffs(self) -> list[int]:
        """Those of `k`, and that of the main metric."""
        own = re.findall(r"@([1-9]\d{0,2}|1000)$", self.metric or "")
        return list(dict.fromkeys([*([self.k] if isinstance(self.k, int) else self.k), *map(int, own)]))

    @property
    def metrics(self) -> list[str]:
        """Every metric that is a mean over users."""
        names = [f"{name}@{k}" for k in self.cutoffs for name in TOP_K]
        sampled = [f"{SAMPLED}{name}@{k}" for k in self.cutoffs for name in _OF_SAMPLES if self.sampled]
        return [*sampled, *names, *(WHOLE_RANKING if self.auc_pairs else [])]

    @property
    def main_metric(self) -> str:
        return (self.metric or self.metrics[0]).lower()

    def named_metric(self, name: str) -> str:
        if name.lower() not in self.metrics:
            raise InputError(f"{unknown('metric', name, self.metrics)} The option k sets the cutoffs.")
        return name.lower()


def label(metric: str) -> str:
    """A metric's name as papers print it."""
    name, at, k = metric.removeprefix(SAMPLED).partition("@")
    return f"{'Sampled ' * metric.startswith(SAMPLED)}{(TOP_K | WHOLE_RANKING | OF_LISTS)[name]}{at}{k}"

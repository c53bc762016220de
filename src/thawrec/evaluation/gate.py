"""Floors that make an evaluation pass or fail a nightly job."""

from dataclasses import dataclass
from math import isfinite

from thawrec.errors import InputError, unknown
from thawrec.evaluation.options import EvaluationOptions, label
from thawrec.evaluation.result import Evaluation


@dataclass(frozen=True)
class Floor:
    metric: str
    level: float | str  # a number, or the name of what the first model must not trail

    @classmethod
    def read(cls, text: str, options: EvaluationOptions, names: list[str]) -> "Floor":
        """`[METRIC=]NUMBER` or `[METRIC=]NAME`, where `names` are those of the models and lists compared."""
        metric, equals, level = text.partition("=")
        if text in names or not equals:
            metric, level = options.main_metric, text
        if level in names:
            return cls(options.named_metric(metric), level)
        try:
            number = float(level)
        except ValueError:
            raise unknown("floor", level, [*names, "a number"]) from None
        if not isfinite(number):
            raise InputError(f"A floor must be a finite number, not {level}.")
        return cls(options.named_metric(metric), number)

    def failure(self, evaluation: Evaluation) -> str | None:
        """Why the first model fails, if it does."""
        value = evaluation.score(metric=self.metric)
        other = self.level if isinstance(self.level, str) else None
        level = evaluation.score(other, self.metric) if other else float(self.level)
        floor = f"{level:.4f} ({other})" if other else f"{level:g}"
        return (
            None
            if value >= level
            else f"{label(self.metric)} of {evaluation.first.name} is {value:.4f}, under {floor}."
        )

"""An evaluation as one HTML page, with no scripts and no outside requests."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from thawrec.evaluation.options import label
from thawrec.evaluation.result import Evaluation
from thawrec.evaluation.statistics import Estimate


@dataclass(frozen=True)
class Axis:
    """Round ticks that cover some intervals and zero. Places are shares of the width, so charts fit any screen."""

    ticks: list[float]

    @classmethod
    def around(cls, estimates: Iterable[Estimate]) -> "Axis":
        ends = [0.0, *(end for estimate in estimates for end in (estimate.low, estimate.high))]
        rough = (max(ends) - min(ends) or 1) / 4
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= rough)
        first = math.floor(min(ends) / step)
        return cls([step * tick for tick in range(first, max(math.ceil(max(ends) / step), first + 1) + 1)])

    def __call__(self, value: float) -> str:
        return f"{(value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]):.2%}"


def render(evaluation: Evaluation) -> str:
    environment = Environment(
        loader=PackageLoader("thawrec.evaluation"),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "label": label,
        "figure": "{:.4f}".format,
        "thousands": "{:,}".format,
        "share": "{:.1%}".format,
    }
    return environment.get_template("report.html").render(report=evaluation, axis_around=Axis.around)

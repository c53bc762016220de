"""An evaluation as text for a terminal. Names come from users, so they are `Text`, never markup."""

import io

from rich import box
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from thawrec.evaluation.options import SAMPLED, label
from thawrec.evaluation.result import Evaluation

_STYLES = ("dim", "green", "red")  # by the sign of a difference


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for number, header in enumerate(headers):
        table.add_column(Text(header), justify="right" if number else "left", overflow="fold")
    return table


def _models(evaluation: Evaluation) -> Table:
    main = evaluation.metric
    recall = next(metric for metric in evaluation.first.metrics if "recall@" in metric or SAMPLED + "hit" in metric)
    others = [metric for metric in (recall, "auc") if metric != main and metric in evaluation.first.metrics]
    coverage = next(iter(evaluation.first.list_figures))
    table = _table("model", label(main), "95% interval", *map(label, others), "coverage")
    for name, result in evaluation.models.items():
        estimate = result.metrics[main]
        table.add_row(
            Text(f"{name} ({result.variant})" if result.variant else name),
            Text(f"{estimate.value:.4f}", "bold"),
            Text(f"{estimate.low:.4f} to {estimate.high:.4f}", "dim"),
            *(f"{result.metrics[metric].value:.4f}" if metric in result.metrics else "" for metric in others),
            f"{result.list_figures[coverage]:.1%}",
        )
    return table


def _slices(evaluation: Evaluation) -> Table:
    first, main = evaluation.first.name, evaluation.metric
    table = _table(f"{label(main)} for", "users", first, "best of the rest", "difference")
    for part in evaluation.slices:
        gap, ours, theirs = part.differences[part.rival], part.metrics[first][main], part.metrics[part.rival][main]
        table.add_row(
            part.name,
            f"{part.users:,}",
            f"{ours.value:.4f}",
            Text(f"{part.rival} {theirs.value:.4f}"),
            Text(gap.amount + " ?" * (not gap.sign), _STYLES[gap.sign]),
        )
    if not all(part.differences[part.rival].sign for part in evaluation.slices):
        table.caption, table.caption_justify = "? the 95% interval includes zero, or the users are too few", "right"
    return table


def summary(evaluation: Evaluation) -> Group:
    sizes = evaluation.sizes
    domain = f" in {evaluation.target}" if len(evaluation.domains) > 1 else ""
    counts = f"{sizes['test_users']:,} users, {sizes['held_out_likes']:,} held-out likes, {sizes['candidates']:,} items"
    return Group(
        Text(f"{evaluation.split}{domain}: {counts}", "bold"),
        Text(f"{evaluation.description} {evaluation.protocol}\n"),
        _models(evaluation),
        *([Group("", _slices(evaluation))] if evaluation.slices else []),
        *([Text("\n" + "\n".join(evaluation.notes), "dim")] if evaluation.notes else []),
        Text(f"\n{evaluation.verdict}", "bold"),
    )


def plain(evaluation: Evaluation) -> str:
    text = io.StringIO()
    Console(file=text, width=120, color_system=None, force_jupyter=False).print(summary(evaluation))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

"""Quality against fit time, with a panel for each task, from one or more results of `compare.py`.

.venv-peers/bin/python benchmarks/chart.py OUT.svg RESULTS.json ...
"""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from systems import SYSTEMS

# The background is the page's, so every colour is a mid-tone that shows on white and on black.
INK, OURS = "#777f89", "#2f81f7"
MARKS = {
    "fast": ("o", OURS),
    "balanced": ("D", OURS),
    "best": ("*", OURS),
    "lightfm": ("s", "#e06c1f"),
    "als": ("^", "#2f9e57"),
    "neighbours": ("v", "#2f9e57"),
    "ease": ("P", "#d64d8f"),
    "tfidf": ("X", "#a08a2c"),
    "vectors": ("h", "#9a6be0"),
    "popular": (">", INK),
}
STYLE = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK),
    **{"axes.spines.top": False, "axes.spines.right": False, "font.size": 11, "svg.hashsalt": "thawrec"},
}


def draw(axes: Axes, task: str, results: list[dict[str, Any]]) -> None:
    for result in results:
        marker, colour = MARKS[result["system"]]
        for trials, style in ((result["trials"], {"ms": 4, "alpha": 0.5}), ([result["best"]], {"ms": 9})):
            points = [[trial[name] for trial in trials] for name in ("fit_seconds", "ndcg@10")]
            style["ms"] *= 1.5 if marker == "*" else 1
            label = None if "alpha" in style else result["label"]
            axes.plot(*points, marker=marker, color=colour, linestyle="", markeredgewidth=0, label=label, **style)
    axes.set(title=task, xlabel="seconds to fit (log scale)", ylabel="nDCG@10", xscale="log")
    axes.margins(x=0.15)
    axes.set_ylim(0, 1.12 * max(result["best"]["ndcg@10"] for result in results) or 1)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.grid(color=INK, alpha=0.2)


def main(out: str, *files: str) -> None:
    by_task: dict[str, list[dict[str, Any]]] = {}
    for file in files:
        for result in json.loads(Path(file).read_text())["results"]:
            if result["best"]:
                by_task.setdefault(result["task"], []).append(result)
    columns, rows = (2, (len(by_task) + 1) // 2) if len(by_task) > 1 else (1, 1)
    with mpl.rc_context(STYLE):
        figure, marks = Figure((3.6 + 3.2 * columns, 1.1 + 3.3 * rows), layout="constrained"), {}
        for number, (task, results) in enumerate(by_task.items(), 1):
            draw(axes := figure.add_subplot(rows, columns, number), task, results)
            marks |= {label: mark for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        labels = [system.label for system in SYSTEMS.values() if system.label in marks]
        title = "Large marks: each system's best setting. Small marks: its others."
        place = {"loc": "outside lower center", "ncols": 2 + columns, "frameon": False}
        figure.legend([marks[label] for label in labels], labels, title=title, **place)
        figure.savefig(out, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)

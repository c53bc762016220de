"""The curves of `scale.py`."""

from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import matplotlib as mpl
from chart import INK, OURS, STYLE
from matplotlib import ticker
from matplotlib.figure import Figure

PANELS = {
    "Seconds for a job": {
        "fit": "fit.seconds",
        "recommend --all-users": "all_users.seconds",
        "open and ask once": "open_seconds",
    },
    "Gigabytes": {"fit, at its peak": "fit.peak_gb", "--all-users, unshared": "all_users.own_gb", "on disk": "disk_gb"},
    "Milliseconds for a request": {
        "recommend": "recommend.median_ms",
        "filter that leaves 15": "filter_15.median_ms",
        "search": "search.median_ms",
        "implicit, exact": "implicit.median_ms",
    },
    "Milliseconds for a write, then a request": {"one item": "add_item.median_ms", "one event": "add_event.median_ms"},
}
LINES = [("o", OURS), ("s", "#e06c1f"), ("^", "#2f9e57"), ("X", INK)]


def draw(sizes: list[dict[str, Any]], out: Path) -> None:
    items = [size["items"] for size in sizes]
    with mpl.rc_context(STYLE):
        figure = Figure((10, 8), layout="constrained")
        for axes, (title, curves) in zip(figure.subplots(2, 2).flat, PANELS.items(), strict=True):
            for (label, path), (marker, colour) in zip(curves.items(), LINES, strict=False):
                values = [reduce(getitem, path.split("."), size) for size in sizes]
                axes.loglog(items, values, marker=marker, color=colour, label=label)
            axes.set(title=title, xlabel="items", xticks=items)
            axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
            for axis, form in ((axes.xaxis, "{x:,.0f}"), (axes.yaxis, "{x:,g}")):
                axis.set_major_formatter(form)
                axis.set_minor_locator(ticker.NullLocator())
            axes.grid(color=INK, alpha=0.2)
            axes.legend(frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2))
        figure.savefig(out, transparent=True, metadata={"Date": None})

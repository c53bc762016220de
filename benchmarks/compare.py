"""thawrec's presets beside other libraries, in one run: quality, fit time, memory, latency and throughput.

`make bench` installs the peers and runs this. It prints a table, and writes results.json and quality.svg.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from systems import PRESETS, SYSTEMS
from tasks import Task

from thawrec.generated import write_task
from thawrec.parallel import thread_count

HERE = Path(__file__).parent
FIGURES = {
    "ndcg@10": ("nDCG@10", "{:.4f}"),
    "recall@20": ("Recall@20", "{:.4f}"),
    "fit_seconds": ("Fit, s", "{:.1f}"),
    "peak_gigabytes": ("Peak, GB", "{:.2f}"),
    "latency_ms": ("One user, ms", "{:.3f}"),
    "users_per_second": ("Users a second", "{:,.0f}"),
}
METHOD = """\
Each peer is shown with the setting of its {grid} grid that has the best nDCG@10 on the test set itself, which favours
the peers; thawrec runs with its defaults. A fit is a process of its own, timed from its start until it can answer:
imports, reading, text features, encoding with an empty cache, and adding new items. Peak memory is the process's
until then. Requests are for lists of 10. Threads: {threads}."""


def arguments() -> argparse.Namespace:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("tasks", nargs="*", type=Path, metavar="TASK_FOLDER", help="by default, a small generated task")
    option("--systems", default=",".join(SYSTEMS), help="which to run; by default %(default)s")
    option("--short", action="store_true", help="give each peer only the settings that usually win")
    option("--compiled", action="store_true", help="skip the untimed fits that compile thawrec's loops")
    option("--threads", type=int, default=thread_count(None))
    option("--memory", type=float, default=0.75 * memory, metavar="GB", help="what EASE may take; by default 75%%")
    option("--peers", default=str(HERE.parent / ".venv-peers/bin/python"), help="the peers' interpreter")
    option("--out", type=Path, default=Path("bench-results"), metavar="FOLDER")
    given = parser.parse_args()
    given.systems = given.systems.split(",")
    if strange := [name for name in given.systems if name not in SYSTEMS]:
        parser.error(f"unknown system {strange[0]!r}. Valid: {', '.join(SYSTEMS)}.")
    if strange := [folder for folder in given.tasks if not (folder / "task.json").is_file()]:
        parser.error(f"{strange[0]} is not a task: it has no task.json.")
    if not Path(given.peers).exists():
        parser.error(f"{given.peers} does not exist. `make bench` installs it.")
    return given


def trial(name: str, task: Task, setting: dict[str, Any], best: float, given: argparse.Namespace) -> list[dict]:
    python = sys.executable if SYSTEMS[name].needs_thawrec else given.peers
    request = json.dumps([name, str(task.folder), setting, given.threads, best, time.time()])
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), str(given.threads))
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | limits | {"BENCH_GB": str(given.memory), "THAWREC_CACHE": cache}
        done = subprocess.run([python, HERE / "trial.py", request], env=environment, capture_output=True, text=True)
    if done.returncode:  # the system may have killed it for its memory; the other results are still worth having
        print(done.stderr, file=sys.stderr)
        return [{"unable": f"failed with status {done.returncode}", "failed": True}]
    return [json.loads(line) for line in done.stdout.splitlines()]


def compare(name: str, task: Task, given: argparse.Namespace) -> dict[str, Any]:
    """A system's trials on a task, and the best of them."""
    system, trials, notes, failed = SYSTEMS[name], [], [], False
    for setting in system.short if given.short else system.full:
        if setting.get("pooled") and len(task.text) == 1:
            continue
        print(f"{task.folder.name}: {system.label} {spelled(setting)}", file=sys.stderr)
        for found in trial(name, task, setting, max((each["ndcg@10"] for each in trials), default=-1), given):
            failed |= found.get("failed", False)
            if "unable" in found:
                notes.append(found["unable"])
            else:
                trials.append(found)
    best = max(trials, key=lambda each: each["ndcg@10"], default=None)
    about = {"task": task.folder.resolve().name, "system": name, "label": system.label, "ours": name in PRESETS}
    return about | {"best": best, "trials": trials, "notes": list(dict.fromkeys(notes)), "failed": failed}


def spelled(setting: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in setting.items())


def table(results: list[dict[str, Any]]) -> str:
    """In Markdown, with aligned columns."""
    rows = [["Task", "System", *(title for title, _ in FIGURES.values()), "Setting, or why not"]]
    for result in results:
        best = result["best"]
        figures = [form.format(best[name]) if best else "" for name, (_, form) in FIGURES.items()]
        notes = [spelled(best["setting"]) if best else "", *result["notes"]]
        rows.append([result["task"], result["label"], *figures, "; ".join(filter(None, notes))])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<<" + ">" * len(FIGURES) + "<"
    rows.insert(1, ["-" * (width - 1) + "-:"[side == ">"] for side, width in zip(sides, widths, strict=True)])
    lines = ([f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)] for row in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    given, results = arguments(), []
    method = METHOD.format(grid="short" if given.short else "full", threads=given.threads)
    report = {"method": method, "machine": platform.platform(), "python": platform.python_version(), "results": results}
    given.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        write_task(Path(scratch, "warm-up"), items=200, width=32)
        for name in [] if given.compiled else [name for name in given.systems if name in PRESETS]:
            print(f"Compiling the loops of {SYSTEMS[name].label}, untimed", file=sys.stderr)
            trial(name, Task(Path(scratch, "warm-up")), {}, 1, given)
        if not given.tasks:
            given.tasks = [Path(scratch, "generated")]
            write_task(given.tasks[0], items=2000)
        for folder in given.tasks:
            for name in given.systems:
                results.append(compare(name, Task(folder), given))
                (given.out / "results.json").write_text(json.dumps(report, indent=1))  # an interrupted run keeps these
    print(f"\n{table(results)}\n\n{method}", flush=True)
    subprocess.run([given.peers, HERE / "chart.py", given.out / "quality.svg", given.out / "results.json"], check=True)
    print(f"Wrote {given.out / 'results.json'} and {given.out / 'quality.svg'}.")
    sys.exit(any(result["failed"] for result in results))


if __name__ == "__main__":
    main()

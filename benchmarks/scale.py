"""How fitting, opening and asking grow with the catalogue, on generated tasks. Needs Linux and the bench extra.

    python benchmarks/scale.py FOLDER 10000 100000 1000000 --out scale.json

FOLDER/SIZE keeps each task and FOLDER/SIZE-MODEL its model. The curves go beside the JSON, as an SVG.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from scale_chart import draw
from tasks import Task
from threadpoolctl import threadpool_limits

import thawrec
from thawrec.generated import write_task

COMMAND = str(Path(sys.executable).with_name("thawrec"))
FACTORS, ROUNDS, WARM_UP, CALLS, SECONDS = 128, 5, 20, 400, 0.3  # each call gets a turn of CALLS or SECONDS in a round
OPEN = """
import sys, time
start = time.perf_counter()
import thawrec
thawrec.load(sys.argv[1]).recommend("u0").items
print(time.perf_counter() - start)
"""
Call = Callable[[int], Any]


def watched(*arguments: Any) -> dict[str, float]:
    """Run a command of thawrec's. Its `own` memory leaves out mapped files, which the system can drop and share."""
    start, peaks = time.perf_counter(), {"VmHWM": 0.0, "RssAnon": 0.0}
    with subprocess.Popen([COMMAND, *map(str, arguments)]) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            for name, kilobytes in re.findall(r"(VmHWM|RssAnon):\s*(\d+)", status):
                peaks[name] = max(peaks[name], int(kilobytes) * 1024 / 1e9)
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"thawrec {arguments[0]} failed.")
    return {"seconds": time.perf_counter() - start, "peak_gb": peaks["VmHWM"], "own_gb": peaks["RssAnon"]}


def fitted(task: Task, model: Path, given: argparse.Namespace) -> dict[str, float]:
    record = model.with_suffix(".json")
    if not (given.keep_models and record.exists()):
        shutil.rmtree(model, ignore_errors=True)
        files = [
            f"--{kind}={own}={path}" for kind in ("interactions", "items") for own, path in vars(task)[kind].items()
        ]
        # The items bring their vectors. The encoder is for queries, which cost the same whatever they mean.
        options = ["--set=text=title,summary", "--set=vector_column=vector", "--set=encoder=minilm", "--device=cpu"]
        choices = ["--preset=fast", f"--model={given.model}", f"--threads={given.threads}"]
        record.write_text(json.dumps(watched("fit", *files, *options, *choices, "--out", model)))
    return json.loads(record.read_text())


def whole_jobs(task: Task, model: Path, given: argparse.Namespace) -> dict[str, Any]:
    result: dict[str, Any] = {"fit": fitted(task, model, given)}
    result["disk_gb"] = sum(file.stat().st_size for file in model.rglob("*") if file.is_file()) / 1e9
    opens = [float(subprocess.check_output([sys.executable, "-c", OPEN, model])) for _ in range(3)]
    result["open_seconds"] = float(np.median(opens))
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        options = ["--all-users", "--threads", given.threads, "--out", Path(folder, "lists.parquet")]
        result["all_users"] = watched("recommend", model, *options)
    return result


def exact_search(size: int, random: np.random.Generator) -> Call:
    """implicit's `recommend`, whose time doesn't depend on what its factors are."""
    als = AlternatingLeastSquares(FACTORS, num_threads=1)
    als.user_factors, als.item_factors = (random.standard_normal((rows, FACTORS), np.float32) for rows in (100, size))
    seen = sp.csr_matrix((np.ones(20, np.float32), random.choice(size, 20, replace=False), [0, 20]), (1, size))
    return lambda turn: als.recommend(turn % 100, seen, N=10)


def requests(size: int, task: Task, model: thawrec.Recommender) -> dict[str, Call]:
    random = np.random.default_rng(0)
    users = [f"u{number}" for number in random.integers(size, size=WARM_UP + ROUNDS * CALLS)]
    queries = pl.read_parquet(task.new_items, columns=["title"])["title"].to_list()
    return {
        "recommend": lambda turn: model.recommend(users[turn]).items,
        "implicit": exact_search(size, random),
        "search": lambda turn: model.search(queries[turn % len(queries)]).items,
        "filter_15": lambda turn: model.recommend(users[turn], where={"brand": "brand7"}).items,
    }


def writes(size: int, task: Task, model: thawrec.Recommender) -> dict[str, Call]:
    """Each is followed by a request, which pays for whatever the write put off."""
    new = pl.read_parquet(task.new_items, n_rows=200).to_dicts()
    pairs = np.random.default_rng(1).integers(size, size=(WARM_UP + ROUNDS * CALLS, 2)).tolist()

    def add_item(turn: int) -> None:
        model.add_items([new[turn % len(new)] | {"item": f"i{pairs[turn][1]}-{turn}"}], task.target)
        model.recommend(f"u{pairs[turn][0]}")

    def add_event(turn: int) -> None:
        model.add_interactions([{"user": f"u{pairs[turn][0]}", "item": f"i{pairs[turn][1]}"}])
        model.recommend(f"u{pairs[turn][0]}")

    return {"add_event": add_event, "add_item": add_item}


def alternating(calls: dict[int, dict[str, Call]]) -> dict[int, dict[str, dict[str, float]]]:
    """Milliseconds for each call at each size. The sizes take turns, so that a noisy moment hits them alike."""
    times: dict[int, dict[str, list[float]]] = {size: {name: [] for name in own} for size, own in calls.items()}
    for turns in [WARM_UP, *[CALLS] * ROUNDS]:
        for size, own in calls.items():
            for name, call in own.items():
                taken, stop = times[size][name], time.perf_counter() + (np.inf if turns == WARM_UP else SECONDS)
                for turn in range(len(taken), len(taken) + turns):
                    start = time.perf_counter()
                    call(turn)
                    taken.append(1000 * (time.perf_counter() - start))
                    if start > stop:
                        break
    return {size: {name: summary(taken[WARM_UP:]) for name, taken in own.items()} for size, own in times.items()}


def summary(times: list[float]) -> dict[str, float]:
    return {"median_ms": np.median(times), "mean_ms": np.mean(times), "most_ms": max(times), "calls": len(times)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sizes", type=int, nargs="+", help="numbers of items; each has a user and 20 events")
    parser.add_argument("--out", type=Path, default=Path("scale.json"))
    parser.add_argument("--model", default="thaw")
    parser.add_argument("--threads", type=int, default=2, help="for fitting and --all-users; requests get one")
    parser.add_argument("--keep-models", action="store_true", help="reuse earlier fits and their figures")
    given = parser.parse_args()
    results, opened = {}, []
    for size in [1000, *given.sizes]:  # the first only has the kernels compiled
        folder, model = given.folder / str(size), given.folder / f"{size}-{given.model}"
        if not (folder / "task.json").exists():
            write_task(folder, size)
        results[size] = whole_jobs(Task(folder), model, given)
        opened.append((size, Task(folder), model))
    models = [(size, task, thawrec.load(model)) for size, task, model in opened[1:]]
    with threadpool_limits(1):
        for calls in (requests, writes):
            for size, timings in alternating({own[0]: calls(*own) for own in models}).items():
                results[size] |= timings
    machine = {"processor": platform.machine(), "cores": os.cpu_count(), "python": platform.python_version()}
    sizes = [{"items": size} | results[size] for size in given.sizes]
    report = {"machine": machine, "model": given.model, "threads": given.threads, "sizes": sizes}
    given.out.write_text(json.dumps(report, indent=1))
    draw(sizes, given.out.with_suffix(".svg"))
    for name, values in pl.json_normalize(sizes).to_dict(as_series=False).items():
        print(f"{name:<22}", *(f"{value:>12,.{3 * isinstance(value, float)}f}" for value in values))


if __name__ == "__main__":
    main()

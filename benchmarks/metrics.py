"""Metrics for generated top-20 lists, beside RecTools' calc_metrics.

    python benchmarks/metrics.py RECTOOLS_PYTHON [USERS]

RECTOOLS_PYTHON is the interpreter of an environment with rectools, such as the .venv-peers/bin/python of `make bench`.
Each side runs in a process of its own, and is timed from loaded tables to six mean metrics. thawrec gets ids as text,
as `evaluate --lists` reads them; RecTools gets integers, with which it is fastest.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from memory import peak_gigabytes

K, ITEMS, LIKES = 20, 50_000, 5


def generate(folder: Path, users: int) -> None:
    import polars as pl

    random = np.random.default_rng(0)
    first, step = random.integers(ITEMS, size=(users, 1)), random.integers(1, 200, size=(users, 1))
    places = np.cumsum(random.integers(1, 30, size=(users, LIKES)), axis=1) - 1  # some lie past the end of the list
    for name, chosen in (("lists", np.arange(K)[None]), ("test", places)):
        items = (first + step * chosen) % ITEMS
        table = pl.DataFrame({"user": np.arange(users).repeat(items.shape[1]), "item": items.ravel()})
        table = table.with_columns(rank=pl.int_range(pl.len()) % K + 1) if name == "lists" else table
        np.savez(folder / f"{name}.npz", **{column.name: column.to_numpy() for column in table})
        table.with_columns(pl.col("user", "item").cast(pl.String)).write_parquet(folder / f"{name}.parquet")


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def ours(folder: Path) -> tuple[list[float], dict[str, float]]:
    import polars as pl

    from thawrec.data.tables import EVENT_SCHEMA, FOREVER, NEVER, Tables
    from thawrec.evaluation.list_files import take_lists
    from thawrec.evaluation.options import EvaluationOptions
    from thawrec.evaluation.requests import Requests
    from thawrec.evaluation.runs import Run
    from thawrec.evaluation.splits import Split

    def score(lists: pl.DataFrame, test: pl.DataFrame) -> dict[str, float]:
        nothing = Tables(EVENT_SCHEMA.to_frame(), pl.DataFrame())
        items = pl.DataFrame({"item": np.arange(ITEMS), "opens": NEVER, "closes": FOREVER}).cast({"item": pl.String})
        test = test.sort("user").with_columns(time=pl.lit(0, pl.Int64))
        split = Split("", "", "", nothing, nothing, test, items, np.empty(0), narrowed=False)
        run = Run(Requests.of(split), EvaluationOptions(k=K), {})
        take_lists("lists", lists, run)
        return {name: float(values.mean()) for name, values in run.metrics(np.ones(len(test), bool)).items()}

    lists = (
        pl.scan_parquet(folder / "lists.parquet")
        .select("user", "item", score=-pl.col("rank").cast(pl.Float32))
        .collect()
    )
    test = pl.read_parquet(folder / "test.parquet")
    score(lists.head(10 * K), test.head(10 * LIKES))  # loads the compiled kernels
    started = clocks()
    values = score(lists, test)
    return (clocks() - started).tolist(), values


def theirs(folder: Path) -> tuple[list[float], dict[str, float]]:
    import pandas as pd
    from rectools import metrics

    names = {"user": "user_id", "item": "item_id"}
    lists, test = (
        pd.DataFrame(dict(np.load(folder / f"{name}.npz"))).rename(columns=names) for name in ("lists", "test")
    )
    wanted = {
        "ndcg": metrics.NDCG(K, divide_by_achievable=True),
        "recall": metrics.Recall(K),
        "precision": metrics.Precision(K),
        "hit_rate": metrics.HitRate(K),
        "mrr": metrics.MRR(K),
        "map": metrics.MAP(K),
    }
    started = clocks()
    values = metrics.calc_metrics(wanted, lists, test)
    return (clocks() - started).tolist(), {f"{name}@{K}": float(value) for name, value in values.items()}


def main(peer: str, users: str = "1000000") -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), int(users))
        for name, python in (("thawrec", sys.executable), ("RecTools", peer)):
            seconds, values, peak = json.loads(subprocess.check_output([python, __file__, "--side", name, folder]))
            print(
                f"{name:9}{seconds[0]:6.1f} s ({seconds[1]:.1f} s of CPU), {peak:5.2f} GB at the peak, tables included"
            )
            results.append((seconds, values))
    (our_time, our_values), (their_time, their_values) = results
    gap = max(abs(our_values[name] - value) for name, value in their_values.items())
    print(f"{int(users):,} users: {their_time[0] / our_time[0]:.1f} times as fast (target: 2, in under 2 GB)")
    print(f"The six metrics differ by at most {gap:.1e}.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        print(json.dumps([*(ours if sys.argv[2] == "thawrec" else theirs)(Path(sys.argv[3])), peak_gigabytes()]))
    elif len(sys.argv) in (2, 3):
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)

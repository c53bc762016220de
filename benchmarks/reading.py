"""Reading and indexing a generated CSV log, beside plain polars reading, categorising and deduplicating it.

python benchmarks/reading.py [ROWS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from thawrec.data.dataset import index
from thawrec.data.options import DataOptions
from thawrec.data.reading import read_tables

TARGET = 1.5


def generate(rows: int) -> pl.DataFrame:
    """Twenty events a user, a long tail of items, and times in order."""
    random = np.random.default_rng(0)
    return pl.select(
        user="u" + pl.Series(random.integers(0, rows // 20, rows)).cast(pl.String),
        item="i" + pl.Series((random.random(rows) ** 3 * rows / 100).astype(int)).cast(pl.String),
        time=pl.Series(np.sort(random.integers(1_700_000_000, 1_730_000_000, rows))),
    )


def plain(path: Path) -> int:
    log = pl.read_csv(path, try_parse_dates=True).with_columns(pl.col("user", "item").cast(pl.Categorical))
    return len(log.unique(["user", "item"]))


def ours(path: Path) -> int:
    return len(index(read_tables(path, None, DataOptions())).events)


def timed(read: Callable[[Path], int], path: Path) -> tuple[float, float, int]:
    wall, cpu = time.perf_counter(), time.process_time()
    pairs = read(path)
    return time.perf_counter() - wall, time.process_time() - cpu, pairs


def main(rows: int) -> None:
    log = generate(rows)
    logs = {
        "epoch seconds, in order": lambda: log,
        "ISO times, shuffled": lambda: log.with_columns(pl.from_epoch("time")).sample(fraction=1, shuffle=True, seed=0),
    }
    print(f"{rows:,} generated rows; best of two; target: at most {TARGET} times plain polars")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        for name, make in logs.items():
            make().write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S")
            runs = [(timed(plain, path), timed(ours, path)) for _ in range(2)]
            (wall, cpu, pairs), (our_wall, our_cpu, our_pairs) = map(min, zip(*runs, strict=True))
            assert pairs == our_pairs
            ratios = f"{our_wall / wall:.2f} times (CPU {our_cpu / cpu:.2f})"
            print(f"{name:24} polars {wall:5.1f} s   thawrec {our_wall:5.1f} s   {ratios}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)

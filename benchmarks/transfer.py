"""What a source domain does to nDCG@10, as it is and as pure noise, against the target domain alone.

    python benchmarks/transfer.py TASK_FOLDER ... [seeds=3] [NAME=VALUE ...]

The noise is the task's own source domain with its item column shuffled, so users stay as busy and items as popular.
"""

import sys
from statistics import fmean

import polars as pl
from tasks import Task

from thawrec.config import read_assignments


def measure(folder: str, kind: str, seed: int, options: dict) -> float:
    task = Task(folder)
    for source in task.text.keys() - {task.target}:
        if kind == "noise":
            task.interactions[source] = pl.read_parquet(task.interactions[source]).with_columns(
                pl.col("item").shuffle(seed)
            )
        elif kind == "alone":
            del task.interactions[source], task.items[source], task.text[source]
    return task.score(task.lists(task.fit_and_add(**options, seed=seed)))["ndcg@10"]


if __name__ == "__main__":
    given = read_assignments(argument for argument in sys.argv[1:] if "=" in argument)
    seeds = range(int(given.pop("seeds", 3)))
    for name in [argument for argument in sys.argv[1:] if "=" not in argument] or sys.exit(__doc__):
        alone, real, noisy = (
            fmean(measure(name, kind, seed, given) for seed in seeds) for kind in ("alone", "real", "noise")
        )
        print(
            f"{Task(name).folder.name:22}alone {alone:.4f}  with the source {real:.4f} {real / alone - 1:+.1%}", end=""
        )
        print(f"  with noise {noisy:.4f} {noisy / alone - 1:+.1%}")

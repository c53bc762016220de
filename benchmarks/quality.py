"""nDCG@10 and Recall@20 on each task's test file, after fitting and then adding its new items.

    python benchmarks/quality.py TASK_FOLDER ... [seeds=N] [NAME=VALUE ...]

With seeds=N, a figure is the mean of N fits with consecutive seeds. The other names are options of `fit`.
"""

import sys
from statistics import fmean, geometric_mean

from tasks import Task

from thawrec.config import read_assignments


def show(name: str, ndcg: float, recall: float, note: str = "") -> None:
    print(f"{name:22}nDCG@10 {ndcg:.4f}  Recall@20 {recall:.4f}{note}", flush=True)


def measure(task: Task, seeds: range, options: dict) -> tuple[float, float]:
    scores = [task.score(task.lists(task.fit_and_add(**options, seed=seed))) for seed in seeds]
    ndcg, recall = ([score[metric] for score in scores] for metric in ("ndcg@10", "recall@20"))
    spread = f"  (nDCG@10 from {min(ndcg):.4f} to {max(ndcg):.4f})" if len(seeds) > 1 else ""
    show(task.folder.name, fmean(ndcg), fmean(recall), spread)
    return fmean(ndcg), fmean(recall)


if __name__ == "__main__":
    given = read_assignments(argument for argument in sys.argv[1:] if "=" in argument)
    folders = [argument for argument in sys.argv[1:] if "=" not in argument] or sys.exit(__doc__)
    first, count = int(given.pop("seed", 0)), int(given.pop("seeds", 1))
    means = [measure(Task(folder), range(first, first + count), given) for folder in folders]
    if len(means) > 1:
        show("geometric mean", *(geometric_mean(column) if all(column) else 0 for column in zip(*means, strict=True)))

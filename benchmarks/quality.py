"""nDCG@10 and Recall@20 on each task's test file, after fitting and then adding its new items.

python benchmarks/quality.py TASK_FOLDER ... [NAME=VALUE ...]
"""

import sys

import polars as pl
from tasks import Task

from thawrec.config import read_assignments

PAIR = ["user", "item"]


def measure(task: Task, options: dict) -> str:
    rec, test = task.fit(**options), pl.read_parquet(task.test)
    for path in task.new_items:
        rec.add_items(path, task.target)
    excluded = [pl.read_parquet(path) for path in task.folder.glob("exclude.parquet")]
    request = {"domain": task.target, "new_only": task.new_only, "k": 200 if excluded else 20}
    lists = rec.recommend_many(test["user"].unique(), **request).to_polars()
    for pairs in excluded:
        lists = lists.join(pairs, on=PAIR, how="anti").with_columns(pl.col("rank").rank("ordinal").over("user"))
    rank, place = pl.col("rank"), pl.int_range(1, pl.len() + 1)
    gain, ideal = ((1 / (ranks + 1).log(2)).filter(ranks <= 10).sum() for ranks in (rank, place))
    users = (
        test.join(lists, on=PAIR, how="left")
        .group_by("user")
        .agg(ndcg=gain / ideal, recall=(rank <= 20).sum() / pl.len())
    )
    return f"nDCG@10 {users['ndcg'].mean():.4f}  Recall@20 {users['recall'].mean():.4f}"


if __name__ == "__main__":
    given = read_assignments(argument for argument in sys.argv[1:] if "=" in argument)
    for folder in [argument for argument in sys.argv[1:] if "=" not in argument] or sys.exit(__doc__):
        print(f"{Task(folder).folder.name:22}{measure(Task(folder), given)}", flush=True)

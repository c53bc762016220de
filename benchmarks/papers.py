"""The tables of docs/papers.md.

    python benchmarks/papers.py TASK_FOLDER ... [NAME=VALUE ...]

TER runs on the tasks whose candidates are new items, and TMH on the others. Options go to `thawrec.evaluate`.
"""

import sys
from pathlib import Path
from typing import Any

from tasks import Task

import thawrec
from thawrec.config import read_assignments
from thawrec.evaluation import Evaluation

TER = [
    f"ter:published={published}:pretrained={pretrained}:text_model={text_model}"
    for published in ("false", "true")
    for pretrained in ("false", "true")
    for text_model in ("mov", "cnn")
] + ["ter:h2=paragraphs"]
ABLATIONS = ["", ":memory=false", ":transfer=false", ":memory=false:transfer=false"]
TMH = [f"tmh{ablation}" for ablation in ABLATIONS] + ["tmh:published=true", f"tmh:published=true{ABLATIONS[-1]}"]
SAMPLED = {"HR": "sampled_hit_rate", "NDCG": "sampled_ndcg", "MRR": "sampled_mrr"}

# Each table's columns, as heading: (slice, metric).
TER_TABLES = [{"AUC": ("all", "auc"), "MAP": ("all", "map"), "nDCG@10": ("all", "ndcg@10")}]
TMH_TABLES = [
    {f"{name}@{k}": ("all", f"{metric}@{k}") for k in (5, 10, 20) for name, metric in SAMPLED.items()},
    {
        "Cold users": ("1 to 4 likes", "sampled_ndcg@10"),
        "Cold items": ("rare items (1 to 4 users)", "sampled_ndcg@10"),
        "New items": ("new items", "sampled_ndcg@10"),
        "Full nDCG@10": ("all", "ndcg@10"),
        "Full HR@10": ("all", "hit_rate@10"),
    },
]


def markdown(result: Evaluation, columns: dict[str, tuple[str, str]]) -> str:
    values = {row[:3]: row[3] for row in result.to_polars().select("model", "slice", "metric", "value").iter_rows()}
    lines = [["Model", *columns], ["---"] * (1 + len(columns))]
    for name, model in result.models.items():
        figures = (values.get((name, *column)) for column in columns.values())
        lines.append([model.variant or f"`{name}`", *("" if value is None else f"{value:.3f}" for value in figures)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def report(folder: Path, given: dict[str, Any]) -> None:
    task = Task(folder)
    options = {"text": task.text, "target": task.target, "measure_transfer": False, "examples": 0}
    if task.new_only:
        options, tables = options | {"models": TER, "new_only": True}, TER_TABLES
    else:
        options, tables = options | {"models": TMH, "sampled": 99, "k": [5, 10, 20], "auc_pairs": 0}, TMH_TABLES
    test = {task.target: task.test}
    result = thawrec.evaluate(task.interactions, task.all_items, test=test, on_step=_progress, **options | given)
    print(folder.name, *(markdown(result, columns) for columns in tables), "", sep="\n\n", flush=True)


def _progress(step: str) -> None:
    print(step, file=sys.stderr)


if __name__ == "__main__":
    folders = [Path(argument) for argument in sys.argv[1:] if Path(argument).is_dir()]
    settings = read_assignments(argument for argument in sys.argv[1:] if not Path(argument).is_dir())
    for folder in folders or sys.exit(__doc__):
        report(folder, settings)

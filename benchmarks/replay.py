"""A task's log replayed in time order: thaw beside recent popularity and content.

    python benchmarks/replay.py TASK_FOLDER [NAME=VALUE ...]

The task needs calendar times. Only its training interactions have them, so the last fifth of those is replayed.
"""

import json
import sys
from pathlib import Path

import thawrec
from thawrec.config import read_assignments


def main(folder: str, *settings: str) -> None:
    task = json.loads(Path(folder, "task.json").read_text())
    events, items = (Path(folder, f"{task['target']}.{kind}.parquet") for kind in ("interactions", "items"))
    options = {"split": "replay", "text": task["text"][task["target"]], "auc_pairs": 0} | read_assignments(settings)
    print(thawrec.evaluate(events, items, **options))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)

"""A task's log replayed in time order: thaw beside recent popularity and content.

    python benchmarks/replay.py TASK_FOLDER [NAME=VALUE ...]

The task needs calendar times. Only its training interactions have them, so the last fifth of those is replayed.
"""

import sys

from tasks import Task

import thawrec
from thawrec.config import read_assignments


def main(folder: str, *settings: str) -> None:
    task = Task(folder)
    options = {"split": "replay", "target": task.target, "text": task.text, "auc_pairs": 0} | read_assignments(settings)
    print(thawrec.evaluate(task.interactions, task.items, **options))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)

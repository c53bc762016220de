"""The process that compiles the kernels, and those that later load them, must run the same code."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

SCRIPT = """
import sys
from pathlib import Path

import numpy as np
from core import shop

import thawrec

folder, scores = sys.argv[1:]
if not Path(folder).exists():
    shop.fit(model="thaw", preset="fast", epochs=0, encoder=shop.Hashing()).save(folder)
model, random = thawrec.load(folder), np.random.default_rng(0)
histories = [[f"b{item}" for item in random.choice(240, 12, replace=False)] for _ in range(2000)]
np.save(scores, [model.recommend(history=history).scores for history in histories])
"""


def test_scores_are_the_same_to_the_bit_in_the_first_run_and_the_next(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "compiled")}
    for run in ("first.npy", "next.npy"):
        command = [sys.executable, "-c", SCRIPT, tmp_path / "model", tmp_path / run]
        subprocess.run(command, check=True, cwd=Path(__file__).parent, env=environment)
    assert np.array_equal(np.load(tmp_path / "first.npy"), np.load(tmp_path / "next.npy"))

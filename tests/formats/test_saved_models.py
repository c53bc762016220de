"""Models saved in every format version still open, and give the lists that they gave then."""

import json
import shutil
from pathlib import Path

import pytest
from formats.make_models import lists

import thawrec
from thawrec.models import MODELS
from thawrec.store.generation import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("model", [*MODELS, "indexed"])
def test_a_saved_model_gives_its_lists(version, model, tmp_path):
    saved = Path(__file__).with_name(f"version-{version}") / model
    found = lists(thawrec.load(shutil.copytree(saved, tmp_path / model)))
    for rows, expected in zip(found, json.loads(saved.with_suffix(".json").read_text()), strict=True):
        assert [(item, basis) for item, _, basis in rows] == [(item, basis) for item, _, basis in expected]
        assert [row[1] for row in rows] == pytest.approx([row[1] for row in expected], abs=1e-4)

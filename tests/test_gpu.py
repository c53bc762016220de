"""Training on a GPU gives lists as good as on a CPU. Skipped where PyTorch finds no GPU."""

import numpy as np
import polars as pl
import pytest
import torch

import thawrec
from thawrec import generated, papers
from thawrec.arrays import unit
from thawrec.neighbours.codes import codes_of
from thawrec.neighbours.index import Index

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

SHOP = generated.shop()
CLICKS, ITEMS = ({name: SHOP[f"{name}.{kind}.csv"] for name in ("books", "films")} for kind in ("clicks", "items"))
OPTIONS = {"text": ["title", "summary"], "encoder": "none", "target": "books"}
MODELS = {
    "thaw": {"model": "thaw"},
    "ter": {"model": "ter"},
    "ter cnn, published": {"model": "ter", "text_model": "cnn", "published": True, "batch": 128},
    "tmh": {"model": "tmh"},
    "tmh, published": {"model": "tmh", "published": True, "rate": 0.01, "epochs": 10, "patience": 10},
}


def quality(options, device):
    """AUC, which moves less from seed to seed than the top of a list does; and how often the GPU gave out memory."""
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    result = thawrec.evaluate(
        CLICKS, ITEMS, split="random", seeds=2, measure_transfer=False, device=device, **OPTIONS | options
    )
    return result.score(metric="auc"), torch.cuda.memory_stats().get("allocation.all.allocated", 0) - before


@pytest.mark.parametrize("name", MODELS)
def test_quality_matches_the_cpus(name):
    (on_cpu, cpu_used_gpu), (on_gpu, gpu_used) = (quality(MODELS[name], device) for device in ("cpu", "cuda"))
    print(f"{name}: AUC {on_cpu:.4f} on the CPU, {on_gpu:.4f} on the GPU")
    assert gpu_used and not cpu_used_gpu
    assert on_gpu > 0.7
    assert on_gpu == pytest.approx(on_cpu, abs=0.03)  # on a CPU, other seeds move it by up to 0.016


def test_ter_plus_reads_vectors_on_the_gpu():
    vector = pl.col("genre").rank("dense").repeat_by(8).list.eval((pl.element() == pl.int_range(1, 9)).cast(pl.Float32))
    items = ITEMS["books"].select("item", "genre", vector=vector)
    rec = thawrec.fit(CLICKS["books"], items, model="ter", text=[], vector_column="vector", device="cuda")
    assert rec.info()["variant"].startswith("TER+")
    assert rec.item_table(rec.recommend(history=["b1", "b9", "b17"]))["genre"].to_list().count("space") >= 8


def test_tmh_trains_on_and_is_saved(tmp_path):
    rec = thawrec.fit(CLICKS, ITEMS, model="tmh", device="cuda", **OPTIONS)
    before = rec.recommend("u1").scores
    papers.continue_training(rec)
    rec.save(tmp_path)
    assert thawrec.load(tmp_path).recommend("u1").scores == rec.recommend("u1").scores != before


def test_neighbours_are_those_of_the_cpu():
    codes = codes_of(unit(np.random.default_rng(0).normal(size=(20_000, 64))))
    index = Index(codes, {"members": np.arange(0, len(codes), 2, dtype=np.int32)})
    on_cpu, on_gpu = (index.on(device).nearest(codes[:200], 50) for device in ("cpu", "cuda"))
    assert np.mean([np.isin(*pair).mean() for pair in zip(on_cpu, on_gpu, strict=True)]) > 0.99

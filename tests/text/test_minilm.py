import ctypes
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from thawrec import device, generated
from thawrec.arrays import unit
from thawrec.errors import InputError
from thawrec.text import encoders, minilm
from thawrec.text.cache import encode
from thawrec.text.encoders import MINILM_SOURCE, named_encoder

TEXTS = [
    "A short title",
    "Another short title",
    "Baking bread at home, with and without an oven " * 30,
    "Cordless drill, 18 V, with two batteries and a case",
    "Protein folding by simulated annealing: a review",
    "The captain leaves the harbour at night. Nobody on the island expects to see her again.",
    *generated.shop()["books.items.csv"]["summary"][:20],
]


@pytest.fixture(scope="module")
def weights():
    return minilm.Weights(encoders._file(MINILM_SOURCE, "model.safetensors"))


@pytest.fixture(scope="module")
def reference():
    return named_encoder(MINILM_SOURCE, device="cpu").encode(TEXTS)


def test_eight_bits_stay_close_to_sentence_transformers(reference):
    cosines = (named_encoder("minilm").encode(TEXTS) * reference).sum(axis=1)
    assert cosines.mean() > 0.996 and cosines.min() > 0.99


def test_a_vector_depends_on_neither_batch_nor_threads_nor_process():
    encoder = named_encoder("minilm", threads=3)
    alone = np.concatenate([encoder.encode([text]) for text in TEXTS])
    sent = pickle.dumps(encoder)
    assert len(sent) < 200
    assert (encode(pickle.loads(sent), TEXTS * 2, cached=False) == np.tile(alone, (2, 1))).all()


def test_neighbouring_products_fit_in_16_bits_for_cpus_without_vnni(weights):
    for matrix in (array for layer in weights.layers for array in layer.values() if array.dtype == np.int8):
        pairs = matrix.astype(int).reshape(-1, 2, matrix.shape[1])
        assert 255 * max(pairs.clip(0).sum(axis=1).max(), (-pairs).clip(0).sum(axis=1).max()) < 2**15


def test_the_compiled_layer_is_its_source():
    source = onnx.parser.parse_model(minilm.LAYER.with_suffix(".onnxtxt").read_text())
    assert onnx.load(minilm.LAYER, load_external_data=False) == source


def test_many_texts_go_to_the_gpu_and_get_the_vectors_of_the_cpu(monkeypatch, weights, reference):
    stand_in, batches = minilm.OnGpu(weights, "cpu"), []
    monkeypatch.setattr(minilm, "OnGpu", lambda *_: lambda tokens: batches.extend(tokens) or stand_in(tokens))
    monkeypatch.setattr(encoders, "has_gpu", lambda option: option != "cpu")
    monkeypatch.setattr(encoders, "FEWEST_FOR_GPU", 6)
    on_cpu = encode(named_encoder("minilm", device="cpu"), TEXTS[:6], cached=False)
    encode(named_encoder("minilm"), TEXTS[:5], cached=False)
    assert not batches
    on_gpu = encode(named_encoder("minilm"), TEXTS[:6], cached=False)
    encoders._remembered.cache_clear()
    assert sum(map(len, batches)) == 6
    assert (on_gpu * on_cpu).sum(axis=1).min() > 0.995
    assert (on_gpu * reference[:6]).sum(axis=1).min() > 0.998


@pytest.mark.parametrize(("status", "torch_finds"), [(0, True), (0, False), (100, False)])
def test_a_gpu_needs_both_the_driver_and_pytorch(monkeypatch, status, torch_finds):
    monkeypatch.setattr("torch.cuda.is_available", lambda: torch_finds)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(cuInit=lambda _: status))
    monkeypatch.setattr(device, "_driver_finds_card", device._driver_finds_card.__wrapped__)
    assert (device.has_gpu("cpu"), device.has_gpu("auto")) == (False, torch_finds)
    if torch_finds:
        assert device.has_gpu("cuda")
    else:
        with pytest.raises(InputError, match="finds no GPU"):
            device.has_gpu("cuda")


@pytest.mark.skipif(device._driver_finds_card(), reason="this machine has a GPU")
def test_without_a_card_encoding_never_imports_pytorch():
    script = """
import sys
from thawrec.text import cache, encoders
cache.encode(encoders.named_encoder("minilm", 1), ["a"] * encoders.FEWEST_FOR_GPU, cached=False)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_folder_may_hold_another_architecture(tmp_path):
    table = np.random.default_rng(0).standard_normal((3, 5), np.float32)
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 19]> bag (int64[b, t] input_ids) => (float[b, t, 5] states)'
        "{states = Gather(table, input_ids)}"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    (tmp_path / "onnx").mkdir()
    onnx.save(model, tmp_path / "onnx" / "model.onnx")
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "red": 1, "fox": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    vectors = encode(named_encoder(str(tmp_path)), ["red fox", "fox", "red hen"])
    assert vectors == pytest.approx(unit(np.array([[0, 1, 1], [0, 0, 1], [1, 1, 0]]) @ table), abs=1e-6)

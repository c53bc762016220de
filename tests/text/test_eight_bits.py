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
from thawrec.text import eight_bits, encoders
from thawrec.text.cache import encode
from thawrec.text.designs import DESIGNS
from thawrec.text.encoders import named_encoder

LOSS = {"minilm": 0.001, "mpnet": 0.004}  # of cosine, that rounding the weights alone may cost
TEXTS = [
    "A short title",
    "Another short title",
    "Baking bread at home, with and without an oven " * 30,
    "Cordless drill, 18 V, with two batteries and a case",
    "Protein folding by simulated annealing: a review",
    "The captain leaves the harbour at night. Nobody on the island expects to see her again.",
    *generated.shop()["books.items.csv"]["summary"][:20],
]


@pytest.fixture(scope="module", params=DESIGNS.values(), ids=DESIGNS)
def design(request):
    return request.param


@pytest.fixture(scope="module")
def weights(design):
    return eight_bits.Weights(design, encoders._file(design.source, "model.safetensors"))


@pytest.fixture(scope="module")
def reference(design):
    return named_encoder(design.source, device="cpu").encode(TEXTS)


def test_eight_bits_stay_close_to_sentence_transformers(design, reference):
    cosines = (named_encoder(design.option).encode(TEXTS) * reference).sum(axis=1)
    assert cosines.mean() > 1 - 3 * LOSS[design.option] and cosines.min() > 1 - 6 * LOSS[design.option]


def test_a_vector_depends_on_neither_batch_nor_threads_nor_process(design):
    encoder = named_encoder(design.option, threads=3)
    alone = np.concatenate([encoder.encode([text]) for text in TEXTS])
    sent = pickle.dumps(encoder)
    assert len(sent) < 400
    assert (encode(pickle.loads(sent), TEXTS * 2, cached=False) == np.tile(alone, (2, 1))).all()


def test_neighbouring_products_fit_in_16_bits_for_cpus_without_vnni(weights):
    for matrix in (array for layer in weights.layers for array in layer.values() if array.dtype == np.int8):
        pairs = matrix.astype(int).reshape(-1, 2, matrix.shape[1])
        assert 255 * max(pairs.clip(0).sum(axis=1).max(), (-pairs).clip(0).sum(axis=1).max()) < 2**15


def test_the_compiled_layer_is_its_source(design):
    assert onnx.load(design.layer, load_external_data=False) == design.compiled()


def test_many_texts_go_to_the_gpu_and_get_the_vectors_of_the_cpu(monkeypatch, design, weights, reference):
    stand_in, batches = eight_bits.OnGpu(weights, "cpu"), []
    monkeypatch.setattr(eight_bits, "OnGpu", lambda *_: lambda tokens: batches.extend(tokens) or stand_in(tokens))
    monkeypatch.setattr(encoders, "has_gpu", lambda option: option != "cpu")
    monkeypatch.setattr(encoders, "FEWEST_FOR_GPU", 6)
    on_cpu = encode(named_encoder(design.option, device="cpu"), TEXTS[:6], cached=False)
    encode(named_encoder(design.option), TEXTS[:5], cached=False)
    assert not batches
    on_gpu = encode(named_encoder(design.option), TEXTS[:6], cached=False)
    encoders._remembered.cache_clear()
    assert sum(map(len, batches)) == 6
    assert (on_gpu * on_cpu).sum(axis=1).min() > 1 - 5 * LOSS[design.option]
    assert (on_gpu * reference[:6]).sum(axis=1).min() > 1 - 2 * LOSS[design.option]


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

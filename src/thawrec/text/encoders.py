"""Pretrained models that turn text into vectors."""

import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl

from thawrec.arrays import Array, unit
from thawrec.device import has_gpu
from thawrec.errors import ThawrecError, missing_extra
from thawrec.parallel import blocks, map_parts, map_threads, thread_count
from thawrec.progress import track
from thawrec.text import eight_bits
from thawrec.text.designs import DESIGNS, MINILM, Design
from thawrec.text.words import beyond_ascii

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TOKENS_PER_BATCH, TOKENS_PER_GPU_BATCH = 512, 65_536  # on a CPU, the layers' outputs then stay in a core's cache
TEXTS_PER_PART, TEXTS_PER_GPU_PART = 256, 8192
TEXTS_PER_STEP = 2048  # for models that do their own batching
FEWEST_FOR_GPU = 1000  # a CPU is done with fewer before PyTorch has started
_WAYS_ON = (
    "Ways on: connect to huggingface.co, or set HF_ENDPOINT to a mirror; pass a folder that holds the model as "
    "`encoder`; give your own vectors with `vector_column`; or use words alone with `encoder=none`."
)
_LOADING = threading.Lock()

Network = Callable[[list[Array]], list[Array]]  # from batches of tokens to batches of vectors


@runtime_checkable
class Encoder(Protocol):
    """Anything that turns texts into vectors. Vectors are cached by `name`, so change it when the model changes."""

    name: str

    def encode(self, texts: list[str]) -> Array:
        """One row per text."""


@lru_cache(maxsize=4)
def _remembered(load: Callable[..., Any], *arguments: Hashable) -> Any:
    return load(*arguments)


def _loaded(load: Callable[..., Any], name: str, *arguments: Hashable) -> Any:
    """Models belong to the process and not to an encoder, so that an encoder can be sent to other machines."""
    try:
        with _LOADING:
            return _remembered(load, name, *arguments)
    except ThawrecError:
        raise
    except Exception as error:  # the hub, tokenizers, ONNX Runtime and PyTorch share no narrower type
        reason = str(error).strip().partition("\n")[0]
        raise ThawrecError(f"Can't load or download the text encoder {name!r}: {reason}\n{_WAYS_ON}") from error


def _file(source: str, file: str) -> str:
    if Path(source).is_dir():
        return str(Path(source, file))
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(source, file)
    return cached if isinstance(cached, str) else hf_hub_download(source, file)


def _tokenizer(source: str) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(_file(source, "tokenizer.json"))
    tokenizer.enable_truncation(eight_bits.MOST_TOKENS)
    tokenizer.no_padding()
    return tokenizer


def _rounded(source: str, design: Design, device: str) -> Network:
    weights = eight_bits.Weights(design, _file(source, "model.safetensors"))
    return eight_bits.OnCpu(weights) if device == "cpu" else eight_bits.OnGpu(weights, device)


def _exported(source: str) -> Network:
    session = eight_bits.onnx_session(_file(source, "onnx/model.onnx"))
    inputs = [entry.name for entry in session.get_inputs()]

    def run(ids: Array) -> Array:
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return unit(session.run(None, {name: feed[name] for name in inputs})[0].sum(axis=1))

    return lambda batches: [run(ids) for ids in batches]


@dataclass
class OnnxEncoder:
    """A mean-pooled transformer on ONNX Runtime, from the folder `name`. `encode` takes one thread."""

    name: str
    threads: int | None = None

    @property
    def _source(self) -> str:
        return self.name

    def knows(self, words: list[str]) -> Array:
        """Which of `words` the model has a token for, and needn't spell from pieces."""
        tokenizer = _loaded(_tokenizer, self._source)
        return np.array([tokenizer.token_to_id(word) is not None for word in words], bool)

    def encode(self, texts: list[str]) -> Array:
        return self._in_batches(_loaded(_exported, self.name), texts, TOKENS_PER_BATCH)

    def _in_batches(self, network: Network, texts: list[str], most_tokens: int) -> Array:
        tokens = [encoding.ids for encoding in _loaded(_tokenizer, self._source).encode_batch_fast(texts)]
        # Batches of one length need no padding, which saves work and keeps a vector the same in any batch.
        groups: dict[int, list[int]] = {}
        for row, ids in enumerate(tokens):
            groups.setdefault(len(ids), []).append(row)
        batches = [rows[part] for length, rows in groups.items() for part in blocks(len(rows), most_tokens // length)]
        vectors = np.concatenate(network([np.array([tokens[row] for row in rows], np.int64) for rows in batches]))
        return vectors[np.argsort(np.concatenate(batches))]


@dataclass
class BuiltIn(OnnxEncoder):
    """One of the DESIGNS. They know only English."""

    design: Design = MINILM
    device: str = "auto"

    @property
    def _source(self) -> str:
        return self.design.source

    def encode(self, texts: list[str]) -> Array:
        return self._in_batches(_loaded(_rounded, self._source, self.design, "cpu"), texts, TOKENS_PER_BATCH)

    def encode_on_gpu(self, texts: list[str]) -> Array:
        return self._in_batches(_loaded(_rounded, self._source, self.design, "cuda"), texts, TOKENS_PER_GPU_BATCH)


def _sentence_model(name: str, device: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise missing_extra(f"The encoder {name!r}", "encoders") from None
    model = SentenceTransformer(name, device=None if device == "auto" else device)
    model.max_seq_length = min(model.max_seq_length or eight_bits.MOST_TOKENS, eight_bits.MOST_TOKENS)
    return model


@dataclass
class SentenceEncoder:
    """Any sentence-transformers model, by name or folder."""

    name: str
    device: str = "auto"

    def encode(self, texts: list[str]) -> Array:
        model = _loaded(_sentence_model, self.name, self.device)
        return np.asarray(model.encode(texts, show_progress_bar=False), np.float32)


def _encoded(encoder: Encoder, texts: list[str]) -> Array:
    vectors = np.asarray(encoder.encode(texts), np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
        raise ThawrecError(f"The encoder {encoder.name!r} must return one row of finite numbers for each text.")
    return vectors


def encode_in_parts(encoder: Encoder, texts: list[str]) -> Iterator[Array]:
    """The vectors of `texts` in order, some at a time, made wherever that is fastest."""

    def parts(size: int) -> list[list[str]]:
        return [texts[part] for part in blocks(len(texts), size)]

    label = "Encoding text" if len(texts) > TEXTS_PER_PART else ""
    if isinstance(encoder, BuiltIn) and len(texts) >= FEWEST_FOR_GPU and has_gpu(encoder.device):
        return map_threads(encoder.encode_on_gpu, parts(TEXTS_PER_GPU_PART), 2, label)  # one thread tokenises
    if isinstance(encoder, OnnxEncoder):
        size = min(len(texts) // thread_count(encoder.threads) + 4, TEXTS_PER_PART)
        return map_parts(_encoded, encoder, parts(size), encoder.threads, label)
    steps = parts(TEXTS_PER_STEP)
    if isinstance(encoder, SentenceEncoder) and not has_gpu(encoder.device):
        return map_parts(_encoded, encoder, steps, 1, label)  # PyTorch has threads of its own
    # A GPU is this machine's, and the user's own object may be fit neither for threads nor for pickling.
    return (_encoded(encoder, step) for step in track(steps, "Encoding text", max(len(steps), 1)))


def readable(encoder: Encoder | None, texts: pl.Series) -> Array:
    """Which texts to encode. To a built-in encoder, all texts in another script look alike."""
    wanted = texts.str.len_bytes().to_numpy() > 0
    if isinstance(encoder, BuiltIn) and len(rows := beyond_ascii(texts)):
        start = texts.gather(rows).str.head(200)
        wanted[rows] = start.str.count_matches(r"[\p{L}--\p{Latin}]") <= start.str.count_matches(r"\p{Latin}") / 2
    return wanted


def named_encoder(name: str, threads: int | None = None, device: str = "auto") -> Encoder | None:
    """The encoder that the `encoder` option names. Nothing is loaded until there is text to encode."""
    if name.lower() == "none":
        return None
    if design := DESIGNS.get(name.lower()):
        return BuiltIn(design.name, threads, design, device)
    if Path(name, "onnx", "model.onnx").is_file() and not Path(name, "modules.json").is_file():
        return OnnxEncoder(name, threads)
    return SentenceEncoder(name, device)

"""Pretrained models that turn text into vectors."""

from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl

from thawrec.arrays import Array, unit
from thawrec.errors import ThawrecError, missing_extra
from thawrec.parallel import blocks, map_threads

MINILM = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MOST_TOKENS = 128
TOKENS_PER_BATCH = 512  # the layers' outputs then stay in a core's cache
_WAYS_ON = (
    "Ways on: connect to huggingface.co, or set HF_ENDPOINT to a mirror; pass a folder that holds the model as "
    "`encoder`; give your own vectors with `vector_column`; or use words alone with `encoder=none`."
)


@runtime_checkable
class Encoder(Protocol):
    """Anything that turns texts into vectors. Vectors are cached by `name`, so change it when the model changes."""

    name: str

    def encode(self, texts: list[str]) -> Array:
        """One row per text."""


class OnnxEncoder:
    """A mean-pooled transformer on ONNX Runtime, from the Hugging Face hub or a folder with the same layout."""

    def __init__(self, name: str = MINILM, threads: int | None = None) -> None:
        self.name, self._threads = name, threads

    def _file(self, file: str) -> str:
        if Path(self.name).is_dir():
            return str(Path(self.name, file))
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self.name, file)
        return cached if isinstance(cached, str) else hf_hub_download(self.name, file)

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a batch per thread is faster than threads within a batch
        options.log_severity_level = 3
        try:
            tokenizer = Tokenizer.from_file(self._file("tokenizer.json"))
            session = onnxruntime.InferenceSession(self._file("onnx/model.onnx"), options, ["CPUExecutionProvider"])
        except Exception as error:  # the hub, tokenizers and ONNX Runtime share no narrower type
            raise _unavailable(self.name, error) from error
        tokenizer.enable_truncation(MOST_TOKENS)
        tokenizer.no_padding()
        return tokenizer, session

    def knows(self, words: list[str]) -> Array:
        """Which of `words` the model has a token for, and needn't spell from pieces."""
        return np.array([self._model[0].token_to_id(word) is not None for word in words], bool)

    def encode(self, texts: list[str]) -> Array:
        tokenizer, session = self._model
        inputs = [entry.name for entry in session.get_inputs()]
        tokens = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        lengths = np.array([len(ids) for ids in tokens])
        # Batches of one length need no padding, which saves work and keeps a vector the same in any batch.
        groups = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
        batches = [rows[part] for rows in groups for part in blocks(len(rows), TOKENS_PER_BATCH // lengths[rows[0]])]

        def run(rows: Array) -> Array:
            ids = np.array([tokens[row] for row in rows], np.int64)
            feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            return unit(session.run(None, {name: feed[name] for name in inputs})[0].sum(axis=1))

        vectors = np.concatenate(list(map_threads(run, batches, self._threads)))
        return vectors[np.argsort(np.concatenate(batches))]


class SentenceEncoder:
    """Any sentence-transformers model, by name or folder."""

    def __init__(self, name: str, device: str = "auto") -> None:
        self.name, self._device = name, device

    @cached_property
    def _model(self) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise missing_extra(f"The encoder {self.name!r}", "encoders") from None
        try:
            model = SentenceTransformer(self.name, device=None if self._device == "auto" else self._device)
        except Exception as error:  # as above
            raise _unavailable(self.name, error) from error
        model.max_seq_length = min(model.max_seq_length or MOST_TOKENS, MOST_TOKENS)
        return model

    def encode(self, texts: list[str]) -> Array:
        return np.asarray(self._model.encode(texts, show_progress_bar=False), np.float32)


def readable(encoder: Encoder | None, texts: pl.Series) -> Array:
    """Which texts to encode. To MiniLM, which knows English, all texts in another script look alike."""
    if encoder is None or encoder.name != MINILM:
        return (texts != "").to_numpy()
    start = texts.str.head(200)
    foreign = start.str.count_matches(r"[\p{L}--\p{Latin}]")
    return ((texts != "") & (foreign <= start.str.count_matches(r"\p{Latin}") / 2)).to_numpy()


def _unavailable(name: str, error: Exception) -> ThawrecError:
    reason = str(error).strip().partition("\n")[0]
    return ThawrecError(f"Can't load or download the text encoder {name!r}: {reason}\n{_WAYS_ON}")


def named_encoder(name: str, threads: int | None = None, device: str = "auto") -> Encoder | None:
    """The encoder that the `encoder` option names. Nothing is loaded until there is text to encode."""
    if name.lower() == "none":
        return None
    if name.lower() == "minilm":
        return OnnxEncoder(MINILM, threads)
    if Path(name, "onnx", "model.onnx").is_file() and not Path(name, "modules.json").is_file():
        return OnnxEncoder(name, threads)
    return SentenceEncoder(name, device)

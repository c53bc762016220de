"""A transformer with its weights rounded to 8 bits, on ONNX Runtime for a CPU and on PyTorch for a GPU."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from thawrec.arrays import Array, Arrays, unit
from thawrec.text.designs import HEADS, Design

MOST_TOKENS = 128
_AS_IN_BERT = {
    "attn.q": "self.query",
    "attn.k": "self.key",
    "attn.v": "self.value",
    "attn.o": "output.dense",
    "attention.LayerNorm": "attention.output.LayerNorm",
}


def onnx_session(model: Path | str, given: Arrays | None = None) -> Any:
    """A session on one thread: a batch per thread is faster than threads within a batch."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if given:
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in given.values()]
        options.add_external_initializers(list(given), values)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _rounded(name: str, weights: Array, bias: Array) -> Arrays:
    """A matrix of bytes, inputs by outputs, with a step for each output."""
    # Without VNNI, x86 adds the products of neighbouring inputs in 16 bits. Two weights within 128 never overflow that.
    step = np.maximum(np.abs(weights).max(axis=1), np.abs(weights[:, ::2] + weights[:, 1::2]).max(axis=1)) / 127
    whole = np.rint(weights / step[:, None]).astype(np.int8)
    return {name: np.ascontiguousarray(whole.T), f"{name}_step": step, f"{name}_bias": bias}


def _in_berts_terms(name: str) -> str:
    for own, berts in _AS_IN_BERT.items():
        name = name.replace(own, berts)
    return name


def _bias_by_distance(table: Array) -> Array:
    """What MPNet adds to each head's attention. Each way, 8 rows are for single steps and 8 for growing ranges."""
    offsets = np.arange(MOST_TOKENS) - np.arange(MOST_TOKENS)[:, None]
    ranges = 8 + (2 * np.log2(np.maximum(np.abs(offsets), 8) / 8)).astype(int)
    return table.T[:, np.minimum(np.abs(offsets), ranges) + 16 * (offsets > 0)]


class Weights:
    """The published weights, rearranged so that a layer starts by normalising and a norm has no gain or shift."""

    def __init__(self, design: Design, file: str) -> None:
        self.design, published = design, {_in_berts_terms(name): array for name, array in load_file(file).items()}

        def pair(name: str) -> tuple[Array, Array]:
            return published[f"{name}.weight"], published[f"{name}.bias"]

        def after_norm(name: str, gain: Array, shift: Array) -> tuple[Array, Array]:
            weights, bias = pair(name)
            return weights * gain, bias + np.einsum("oi,i->o", weights, shift)

        self.words = published["embeddings.word_embeddings.weight"]
        self.places = published["embeddings.position_embeddings.weight"]
        if (table := published.get("encoder.relative_attention_bias.weight")) is None:
            self.places += published["embeddings.token_type_embeddings.weight"][0]
            self._bias = np.zeros((HEADS, MOST_TOKENS, MOST_TOKENS), np.float32)
        else:  # MPNet, which counts places from 2
            self.places, self._bias = self.places[2:], _bias_by_distance(table)
        self.layers: list[Arrays] = []
        gain, shift = pair("embeddings.LayerNorm")
        for at in (f"encoder.layer.{number}" for number in range(design.layers)):
            # A few channels are 20 times the size of the rest, and have small gains. Shrinking them spares the bytes.
            smoothing = gain**2 * np.linalg.norm(pair(f"{at}.attention.self.value")[0], axis=0)
            smoothing /= np.median(smoothing)
            second_gain, second_shift = pair(f"{at}.attention.output.LayerNorm")
            layer = {"smoothing": smoothing, "first_gain": gain, "second_gain": second_gain}
            for name in ("query", "key", "value"):
                layer |= _rounded(name, *after_norm(f"{at}.attention.self.{name}", gain / smoothing, shift))
            del layer["key_bias"]  # it adds the same to all of a query's scores
            (mix, mix_bias), (down, down_bias) = pair(f"{at}.attention.output.dense"), pair(f"{at}.output.dense")
            layer |= _rounded("mix", mix, mix_bias + shift)
            layer |= _rounded("up", *after_norm(f"{at}.intermediate.dense", second_gain, second_shift))
            self.layers.append(layer | _rounded("down", down, down_bias + second_shift))
            gain, shift = pair(f"{at}.output.LayerNorm")
        self._gain, self._shift = gain, shift

    def bias(self, length: int) -> Array:
        return np.ascontiguousarray(self._bias[:, :length, :length])

    def finished(self, means: Array) -> Array:
        """Texts' vectors, from the means of their normalised tokens."""
        return unit(means * self._gain + self._shift)


class OnCpu:
    """Turns batches of tokens, each a row per text, into vectors. A text gets the same bits in any batch."""

    def __init__(self, weights: Weights) -> None:
        self.weights, self.sessions = weights, [onnx_session(weights.design.layer, layer) for layer in weights.layers]

    def __call__(self, batches: list[Array]) -> list[Array]:
        states = [self.weights.words[tokens.T] + self.weights.places[: tokens.shape[1], None] for tokens in batches]
        biases = {length: self.weights.bias(length) for length in set(map(len, states))}
        for session in self.sessions:  # a layer at a time, so that its weights stay in the cache
            for batch in states:
                batch[:] = session.run(["after"], {"before": batch, "bias": biases[len(batch)]})[0]
        return [self._pooled(batch) for batch in states]

    def _pooled(self, states: Array) -> Array:
        """The last norm and the mean over tokens, in few passes."""
        length, _, width = states.shape
        variance = np.einsum("tbi,tbi->tb", states, states) / width - (np.einsum("tbi->tb", states) / width) ** 2
        mean = np.einsum("tbi,tb->bi", states, 1 / (length * np.sqrt(variance)))
        return self.weights.finished(mean - mean.mean(axis=1, keepdims=True))


class OnGpu:
    """As `OnCpu`, from the same rounded weights, but with products in 16-bit floats."""

    def __init__(self, weights: Weights, device: str) -> None:
        import torch

        def moved(array: Array) -> torch.Tensor:
            return torch.tensor(array, device=device)

        self.weights, self.words, self.places = weights, moved(weights.words), moved(weights.places)
        self.layers = [{name: moved(array) for name, array in layer.items()} for layer in weights.layers]
        for layer in self.layers:
            for name in ("query", "key", "value", "mix", "up", "down"):
                layer[name] = (layer[name] * layer[f"{name}_step"]).T.contiguous().half()
            layer |= {name: array.half() for name, array in layer.items() if name.endswith("_bias")}

    def __call__(self, batches: list[Array]) -> list[Array]:
        means = [self._mean(tokens) for tokens in batches]
        return [self.weights.finished(mean.cpu().numpy()) for mean in means]

    def _mean(self, tokens: Array) -> Any:
        import torch
        from torch.nn import functional

        def normalised(states: torch.Tensor) -> torch.Tensor:
            return functional.layer_norm(states, states.shape[2:], eps=self.weights.design.epsilon)

        def product(states: torch.Tensor, layer: dict[str, torch.Tensor], name: str) -> torch.Tensor:
            return functional.linear(states, layer[name], layer.get(f"{name}_bias"))

        states = self.words[torch.as_tensor(tokens, device=self.words.device)] + self.places[: tokens.shape[1]]
        bias = states.new_tensor(self.weights.bias(tokens.shape[1])).half()
        for layer in self.layers:
            first = normalised(states)
            smooth = (first * layer["smoothing"]).half()
            queries, keys, values = (
                product(smooth, layer, name).unflatten(2, (HEADS, -1)).transpose(1, 2)
                for name in ("query", "key", "value")
            )
            attended = functional.scaled_dot_product_attention(queries, keys, values, bias).transpose(1, 2).flatten(2)
            second = normalised(first * layer["first_gain"] + product(attended, layer, "mix"))
            active = functional.gelu(product(second.half(), layer, "up"))
            states = second * layer["second_gain"] + product(active, layer, "down")
        return normalised(states).mean(dim=1)

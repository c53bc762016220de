"""Training whose cost follows the batch, not the size of the embedding tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from thawrec.arrays import Array


def distinct_rows(table: Tensor, *groups: Array) -> tuple[Tensor, list[Tensor]]:
    """Each row that `groups` name, once, and the groups as positions among them. The table's gradient is sparse."""
    rows, places = np.unique(np.concatenate([group.ravel() for group in groups]), return_inverse=True)
    parts = torch.as_tensor(places, device=table.device).split([group.size for group in groups])
    found = functional.embedding(torch.as_tensor(rows, device=table.device).long(), table, sparse=True)
    return found, [part.view(group.shape) for part, group in zip(parts, groups, strict=True)]


def dropout(values: Tensor, rate: float) -> Tensor:
    """Dropout from random bytes, to the nearest 1/256: on a CPU several times faster than PyTorch's own."""
    cut = round(rate * 256)
    words = torch.empty(-(-values.numel() // 8), dtype=torch.int64, device=values.device).random_(-(2**63), None)
    kept = words.view(torch.uint8)[: values.numel()].view(values.shape) >= cut
    return values * kept.to(values.dtype).mul_(256 / (256 - cut))


class RowProducts(torch.autograd.Function):
    """Each of `vectors` times the rows of `table` that its line of `rows` names, without gathering those rows.

    These products are what a weighted embedding bag passes back to its weights, and their own gradients are bags.
    """

    @staticmethod
    def forward(context: Any, vectors: Tensor, table: Tensor, rows: Tensor) -> Tensor:
        vectors, table = vectors.detach().contiguous(), table.detach().contiguous()
        context.save_for_backward(vectors, table, rows)
        weights = vectors.new_ones(rows.shape).requires_grad_()
        with torch.enable_grad():
            bags = functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)
        return torch.autograd.grad(bags, weights, vectors)[0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        vectors, table, rows = context.saved_tensors
        in_order, order = rows.flatten().sort(stable=True)
        starts = torch.searchsorted(in_order, torch.arange(len(table), device=rows.device))
        lines, shares = order // rows.shape[1], gradient.flatten()[order]
        return (
            functional.embedding_bag(rows, table, mode="sum", per_sample_weights=gradient.contiguous()),
            functional.embedding_bag(lines, vectors, starts, mode="sum", per_sample_weights=shares),
            None,
        )


class TableAdam(torch.optim.Optimizer):
    """Adam for dense parameters and for tables that a step reads through one call of `distinct_rows`.

    With `lazy`, a table's other rows stand still. Without, they coast on their momentum, as in plain Adam.
    """

    def __init__(self, parameters: Iterable[Any], rate: float, lazy: bool) -> None:
        super().__init__(parameters, {"lr": rate})
        self._lazy = lazy

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and parameter.numel():
                    self._update(parameter, parameter.grad, group["lr"])

    def _update(self, parameter: Tensor, gradient: Tensor, rate: float) -> None:
        state = self.state[parameter]
        if not state:
            state["step"] = torch.zeros((), device=parameter.device)
            state["whole"] = [parameter.data, torch.zeros_like(parameter), torch.zeros_like(parameter)]
        whole, step = state["whole"], state["step"]
        if not (gradient.is_sparse and self._lazy):
            _adam(whole, gradient.to_dense(), step, rate)
            return
        rows = gradient._indices()[0]
        parts = [tensor.index_select(0, rows) for tensor in whole]
        _adam(parts, gradient._values(), step, rate)
        for tensor, part in zip(whole, parts, strict=True):
            tensor.index_copy_(0, rows, part)


def _adam(state: list[Tensor], gradient: Tensor, step: Tensor, rate: float) -> None:
    values, mean, square = state
    adam(
        [values], [gradient.contiguous()], [mean], [square], [], [step], fused=True, lr=rate,
        beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0, amsgrad=False, maximize=False,
    )  # fmt: skip

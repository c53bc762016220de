"""The one training loop, for CPU and GPU. Only trainers import this, so that serving needs no torch."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from thawrec.config import FitOptions
from thawrec.device import has_gpu
from thawrec.errors import ThawrecError
from thawrec.parallel import thread_count
from thawrec.progress import track

Batch = TypeVar("Batch")


@contextmanager
def torch_device(options: FitOptions) -> Iterator[torch.device]:
    """Seed torch and set its threads, and give the caller's own state back afterwards."""
    on_gpu, threads = has_gpu(options.device), torch.get_num_threads()
    torch.set_num_threads(thread_count(options.threads))
    try:
        with torch.random.fork_rng([torch.cuda.current_device()] if on_gpu else []), torch.enable_grad():
            torch.manual_seed(options.seed)
            yield torch.device("cuda" if on_gpu else "cpu")
    finally:
        torch.set_num_threads(threads)


def train(
    batches: Iterable[Batch],
    loss: Callable[[Batch], torch.Tensor],
    optimisers: list[torch.optim.Optimizer],
    steps: int,
    description: str,
    final_rate: float = 1.0,
) -> None:
    """One step per batch, while learning rates fall in a line to `final_rate` of their start at `steps`.

    To stop early or validate between epochs, do so in the generator of `batches`.
    """
    groups = [(group, group["lr"]) for optimiser in optimisers for group in optimiser.param_groups]
    for step, batch in enumerate(track(batches, description, steps)):
        for group, rate in groups:
            group["lr"] = rate * (1 + (final_rate - 1) * min(step / steps, 1))
        value = loss(batch)
        if not value.isfinite():
            raise ThawrecError(f"{description} diverged at step {step + 1}. Lower the learning rate.")
        value.backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()

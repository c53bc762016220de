"""Training the ranker on shortlists whose right answers are known."""

from typing import NamedTuple

import numpy as np
import torch

from thawrec.arrays import Array
from thawrec.config import FitOptions
from thawrec.models.thaw.features import FEATURE_COUNT
from thawrec.models.thaw.ranker import HIDDEN, Ranker, squash
from thawrec.models.training import torch_device, train

LISTS_PER_STEP = 128
MOST_PASSES, FEWEST_STEPS = 12, 100  # a few lists would be learnt by heart


class Lists(NamedTuple):
    features: Array  # list, candidate, feature
    gains: Array  # the strength of a held-out like, 0 for none, and -1 for padding


def train_ranker(lists: Lists, steps: int, options: FitOptions) -> Ranker:
    steps = min(steps, max(FEWEST_STEPS, MOST_PASSES * len(lists.gains) // LISTS_PER_STEP))
    sample = slice(None, None, -(-len(lists.gains) // 2000))
    rows = lists.features[sample][lists.gains[sample] >= 0].astype(np.float64)
    centre, spread = rows.mean(axis=0).astype(np.float32), rows.std(axis=0)
    # A feature that never varied gets no say: its weights would be untrained when it does.
    scale = np.where(spread > 1e-6, 1 / np.maximum(spread, 1e-6), 0).astype(np.float32)
    with torch_device(options) as device:
        inputs = torch.as_tensor(squash.py_func((lists.features - centre) * scale), device=device)
        gains = torch.as_tensor(lists.gains, device=device)
        padding, gains = (gains < 0) * -1e4, gains.clamp(min=0)
        gains = gains * gains.sum(1, keepdim=True).rsqrt()
        layer, output = torch.nn.Linear(FEATURE_COUNT, HIDDEN).to(device), torch.nn.Linear(HIDDEN, 1).to(device)
        linear = torch.zeros(FEATURE_COUNT, device=device, requires_grad=True)

        def loss(batch: torch.Tensor) -> torch.Tensor:
            features = inputs[batch]
            scores = features @ linear + layer(features).relu() @ output.weight[0] + padding[batch]
            return -(scores.log_softmax(1) * gains[batch]).sum(1).mean()

        weights = [linear, layer.weight, layer.bias, output.weight]
        batches = torch.randint(len(inputs), (steps, LISTS_PER_STEP)).to(device)
        train(
            batches,
            loss,
            [torch.optim.AdamW(weights, 0.02, weight_decay=0.1, fused=True)],
            steps,
            "Training the ranker",
            0.02,
        )
        trained = (linear, layer.weight.T, layer.bias, output.weight[0])
        return Ranker(centre, scale, *(weight.detach().cpu().numpy().copy() for weight in trained))

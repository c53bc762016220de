"""The fast TER against the literal one."""

import numpy as np
import pytest
import torch
from papers import literal

from thawrec.models.papers.sequences import Sequences
from thawrec.models.sparse_training import TableAdam, distinct_rows, dropout
from thawrec.models.ter.network import TerNetwork
from thawrec.models.ter.settings import TerSettings
from thawrec.models.ter.text import item_vectors

TEXTS = [[0, 1, 2, 1], [3], [], [4, 4], [5, 0, 6, 2, 3], [1, 6, 5]]
SEQUENCES = Sequences.of(np.array(sum(TEXTS, [])), np.array([len(text) for text in TEXTS]))  # noqa: RUF017


@pytest.fixture(params=[("mov", 0), ("mov", 4), ("cnn", 0), ("cnn", 4)], ids=str)
def network_and_h2(request):
    text_model, h2_width = request.param
    torch.manual_seed(0)
    network = TerNetwork(3, 7, h2_width, TerSettings(text_model=text_model, width=16, word_dropout=0, h2_dropout=0))
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return network, torch.randn(len(TEXTS), h2_width) / 10


def test_served_vectors_are_the_text_function(network_and_h2):
    network, h2 = network_and_h2
    mean, variance = network.norm.running_mean.normal_(), network.norm.running_var.uniform_(0.5, 2)
    w = literal.exact(dict(network.named_parameters()))
    wanted = torch.stack([literal.ter_f(w, text, h2[row], mean, variance) for row, text in enumerate(TEXTS)]).detach()
    found = item_vectors(network.weights(), SEQUENCES, h2.numpy())
    np.testing.assert_allclose(found, wanted / wanted.norm(dim=1, keepdim=True), atol=1e-5)


@pytest.mark.parametrize("sharing", [1, 2])
def test_loss_and_gradients_are_the_pairwise_ones(network_and_h2, sharing):
    network, h2 = network_and_h2
    users, liked = np.array([0, 1, 2, 0]).reshape(-1, sharing), np.array([0, 1, 2, 4]).reshape(-1, sharing)
    negatives = np.array([[3, 5, 1], [5, 5, 0], [4, 3, 0], [2, 1, 3]])[: len(users)]
    weights = np.array([1, 2, 1, 0.5], np.float32).reshape(-1, sharing)
    found = network.loss(users, liked, negatives, weights, SEQUENCES, h2)
    found.backward()

    w = literal.exact(dict(network.named_parameters()))
    dense = torch.stack([w["dense.weight"] @ literal.ter_pooled(w, text) for text in TEXTS])
    f = [literal.ter_f(w, text, h2[row], dense.mean(0), dense.var(0, correction=0)) for row, text in enumerate(TEXTS)]
    losses = []
    for (row, _), user, item, weight in zip(np.ndindex(users.shape), users.flat, liked.flat, weights.flat, strict=True):
        for negative in negatives[row]:
            scores = (literal.ter_score(w["users"][user], f[each]) for each in (item, negative))
            losses.append(weight.item() * literal.ter_loss(*scores))
    wanted = sum(losses) / len(losses)
    wanted.backward()

    assert found.item() == pytest.approx(wanted.item(), rel=1e-4)
    for name, parameter in network.named_parameters():
        np.testing.assert_allclose(parameter.grad.to_dense(), w[name].grad, atol=1e-4, rtol=1e-3, err_msg=name)


def _trained(optimiser_for, steps):
    table = torch.nn.Parameter(torch.arange(12.0).view(4, 3))
    optimiser = optimiser_for(table)
    for rows in steps:
        found, (places,) = distinct_rows(table, np.array(rows))
        found[places].square().sum().backward()
        if not isinstance(optimiser, TableAdam | torch.optim.SparseAdam):
            table.grad = table.grad.to_dense()
        optimiser.step()
        optimiser.zero_grad()
    return table.detach()


@pytest.mark.parametrize(("lazy", "reference"), [(False, torch.optim.Adam), (True, torch.optim.SparseAdam)])
def test_table_adam_is_pytorchs(lazy, reference):
    steps = [[0, 1, 1], [2], [0, 2], [1]]
    ours = _trained(lambda table: TableAdam([table], 0.1, lazy), steps)
    np.testing.assert_allclose(ours, _trained(lambda table: reference([table], 0.1), steps), atol=1e-5)


@pytest.mark.parametrize("rate", [0, 0.3, 0.95])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    values = dropout(torch.ones(999, 501), rate)
    assert (values == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert values.mean() == pytest.approx(1, abs=0.02)

"""The papers' equations, one pair and one word at a time. They share no code with the product."""

import torch


def relu(x):
    return x.clamp(min=0)


def softmax(logits):
    powers = [torch.exp(logit) for logit in logits]
    return [power / sum(powers) for power in powers]


def ter_pooled(w, words):
    """The mean of word vectors, or of the outputs of filters that are three words wide."""
    vectors, zero = [w["words"][word] for word in words], torch.zeros(w["words"].shape[1], dtype=torch.float64)
    if "filters.weight" in w:
        padded = [zero, *vectors, zero]
        vectors = [
            relu(w["filters.weight"] @ torch.cat(padded[k : k + 3]) + w["filters.bias"]) for k in range(len(words))
        ]
    return sum(vectors, zero) / max(len(words), 1)


def ter_f(w, words, h2, mean, variance):
    """f(x), given the statistics of batch normalisation."""
    dense = w["dense.weight"] @ ter_pooled(w, words)
    h1 = relu(w["norm.weight"] * (dense - mean) / torch.sqrt(variance + 1e-5) + w["norm.bias"])
    if "combine.weight" not in w:
        return h1
    return relu(w["combine.weight"] @ torch.cat([h1, 10 * h2]) + w["combine.bias"])


def ter_score(u, f):
    return 10 * (u @ f) / (u.norm() * f.norm())


def ter_loss(positive, negative):
    return -torch.log(torch.sigmoid(positive - negative))


def tmh(w, x_u, x_i, words, sources, weights=None):
    """The logit of r, the attention over words, the attention over source items, and c."""
    d = len(x_u)
    p = softmax([d**-0.5 * (x_u @ w["A"][word][:d] + x_i @ w["A"][word][d:]) for word in words])
    o = sum((p_k * w["C"][word] for p_k, word in zip(p, words, strict=True)), torch.zeros(2 * d, dtype=torch.float64))
    weights = torch.ones(len(sources)) if weights is None else torch.tensor(weights)
    alpha = softmax([x_i @ x_j + weight.log() for x_j, weight in zip(sources, weights, strict=True)])
    c = relu(sum((a * x_j for a, x_j in zip(alpha, sources, strict=True)), torch.zeros(d, dtype=torch.float64)))
    z = relu(w["W"] @ torch.cat([x_u, x_i]) + w["b"])
    y = torch.cat([w["W_o"] @ o, w["W_z"] @ z, w["W_c"] @ c])
    return w["h"] @ y, p, alpha, c


def tmh_loss(logit, r):
    return -(r * torch.log(torch.sigmoid(logit)) + (1 - r) * torch.log(1 - torch.sigmoid(logit)))


def exact(weights):
    """Copies in double precision that collect gradients."""
    return {name: torch.as_tensor(weight).detach().double().requires_grad_() for name, weight in weights.items()}

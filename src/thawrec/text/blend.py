"""How much to trust words and how much the encoder: product codes and other languages call for words."""

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, offsets, spans, unit
from thawrec.data.dataset import Events

# The first is for a log too small to tell. The last leaves the encoder a say where no word is shared, as in a search.
SHARES = (0.3, 0.5, 0.7, 0.85, 0.95)
MOST_USERS, FEWEST_USERS, RIVALS, HISTORY = 2000, 100, 1000, 20


def word_share(words: sp.csr_array, frozen: Array, likes: Events | None) -> float:
    """The share of words under which users' earlier likes rank their last one highest among random items."""
    if not frozen.any():
        return 1.0
    if likes is None:
        return SHARES[0]
    random = np.random.default_rng(0)
    counts = np.bincount(likes.user)
    users = random.permutation(np.flatnonzero(counts > 1))[:MOST_USERS]
    if len(users) < FEWEST_USERS:
        return SHARES[0]
    last, lengths = np.cumsum(counts)[users] - 1, np.minimum(counts[users] - 1, HISTORY)
    earlier = likes.item[spans(last - lengths, lengths)]
    histories = sp.csr_array((np.ones(len(earlier), np.float32), earlier, offsets(lengths)), (len(users), len(frozen)))
    rivals, wanted = random.permutation(len(frozen))[:RIVALS], likes.item[last]

    profiles, vectors = histories @ words, unit(histories @ frozen)
    scale = 1 / np.sqrt(profiles.power(2).sum(axis=1) + 1e-12)[:, None]
    # How far each rival is ahead of the wanted item.
    by_words = ((profiles @ words[rivals].T).toarray() - profiles.multiply(words[wanted]).sum(axis=1)[:, None]) * scale
    by_encoder = vectors @ frozen[rivals].T - (vectors * frozen[wanted]).sum(axis=1)[:, None]
    fair = (histories[:, rivals].toarray() == 0) & (rivals != wanted[:, None])

    def gain(share: float) -> float:
        ahead = (1 + np.sign(share * by_words + (1 - share) * by_encoder)) / 2
        return float((1 / np.log2(2 + (ahead * fair).sum(axis=1))).mean())

    return max(SHARES, key=gain)

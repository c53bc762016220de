"""How much to trust words and how much the encoder: product codes and other languages call for words."""

import numpy as np
import scipy.sparse as sp

from thawrec.arrays import Array, offsets, spans, unit
from thawrec.data.dataset import Events
from thawrec.parallel import blocks

# The first is for a log too small to tell. The last leaves the encoder a say where no word is shared, as in a search.
SHARES = (0.3, 0.5, 0.7, 0.85, 0.95)
MOST_USERS, FEWEST_USERS, RIVALS, HISTORY = 2000, 100, 1000, 20


def word_share(words: sp.csr_array, frozen: Array, likes: Events | None) -> float:
    """The share of words under which users' earlier likes rank their last one highest among random items."""
    if not any(frozen[rows].any() for rows in blocks(len(frozen), 1024)):
        return 1.0
    if likes is None:
        return SHARES[0]
    random = np.random.default_rng(0)
    starts = np.searchsorted(likes.user, np.arange(likes.user.max(initial=0) + 2, dtype=likes.user.dtype))
    counts = np.diff(starts)
    users = random.permutation(np.flatnonzero(counts > 1))[:MOST_USERS]
    if len(users) < FEWEST_USERS:
        return SHARES[0]
    last, lengths = starts[users + 1] - 1, np.minimum(counts[users] - 1, HISTORY)
    earlier = likes.item[spans(last - lengths, lengths)]
    histories = sp.csr_array((np.ones(len(earlier), np.float32), earlier, offsets(lengths)), (len(users), len(frozen)))
    rivals, wanted = random.permutation(len(frozen))[:RIVALS], likes.item[last]

    profiles, vectors = histories @ words, unit(histories @ frozen)
    scale = 1 / np.sqrt(profiles.power(2).sum(axis=1) + 1e-12)[:, None]
    # How far each rival is ahead of the wanted item.
    by_words = ((profiles @ words[rivals].T).toarray() - profiles.multiply(words[wanted]).sum(axis=1)[:, None]) * scale
    by_encoder = vectors @ frozen[rivals].T - (vectors * frozen[wanted]).sum(axis=1)[:, None]
    unfair = (histories[:, rivals].toarray() != 0) | (rivals == wanted[:, None])
    by_words[unfair] = by_encoder[unfair] = -1

    def gain(share: float) -> float:
        signs = np.sign(by_words + (1 - share) / share * by_encoder).sum(axis=1)
        return float((1 / np.log2(2 + (len(rivals) + signs) / 2)).mean())  # a tie is half ahead

    return max(SHARES, key=gain)

"""What lies behind a generated task: each item's topic, appeal and day of birth."""

from dataclasses import dataclass

import numpy as np

from thawrec.arrays import Array

TOPIC_ITEMS = 100  # on average
SUBJECT_TOPICS = 20
NEW_SHARE = 0.02
LOG_DAYS, TEST_DAYS = 365, 14  # the log starts on day 0, and half of the items are older


def power_law(count: int, exponent: float, random: np.random.Generator) -> Array:
    """Evenly spaced quantiles of a Lomax distribution, shuffled. Random draws would let one outlier decide a run."""
    return random.permutation(((np.arange(count) + 0.5) / count) ** (-1 / exponent) - 1)


@dataclass(frozen=True)
class World:
    """Arrays by item. The first `known` items exist during the log; the rest are new, and all in domain 0."""

    known: int
    topics: int
    domain: Array
    topic: Array
    appeal: Array
    born: Array  # in days

    @classmethod
    def draw(cls, items: int, domains: int, random: np.random.Generator) -> "World":
        new, topics = max(round(items * NEW_SHARE), 1), max(items // TOPIC_ITEMS, 1)
        sizes, shares = random.gamma(2, size=topics), 1 / np.arange(2, domains + 2)
        return cls(
            known=items,
            topics=topics,
            domain=np.r_[random.choice(domains, items, p=shares / shares.sum()), np.zeros(new, int)],
            topic=random.choice(topics, items + new, p=sizes / sizes.sum()),
            appeal=np.r_[power_law(items, 1.7, random), power_law(new, 1.7, random)],
            born=np.r_[random.uniform(-LOG_DAYS, LOG_DAYS, items), LOG_DAYS + random.uniform(0, TEST_DAYS, new)],
        )

    def __len__(self) -> int:
        return len(self.topic)

    @property
    def subjects(self) -> int:
        return -(-self.topics // SUBJECT_TOPICS)

    def attention(self, day: float, items: Array | slice = slice(None)) -> Array:
        """How much notice items have had by `day`. It grows with the root of their age, so young items get most."""
        return np.sqrt(np.maximum(day - self.born[items], 0))

"""The text tower, once trained: it puts texts where the same people's likes are."""

import numpy as np

from thawrec.arrays import Array, Arrays, unit
from thawrec.text.corpus import Texts


class Tower:
    """`arrays` holds a vector per word (`words`), the map from frozen vectors (`frozen`) and a vector per fitted item
    (`own`), which takes up what its text doesn't say. Several towers may stand side by side in its columns."""

    def __init__(self, arrays: Arrays, members: int = 1) -> None:
        self.arrays, self._members = arrays, members

    @classmethod
    def joined(cls, towers: list["Tower"]) -> "Tower":
        """A tower whose cosines are the means of theirs."""
        if len(towers) == 1:
            return towers[0]
        arrays = {name: np.hstack([tower.arrays[name] for tower in towers]) for name in ("words", "frozen", "vectors")}
        return cls(arrays | {"vectors": unit(arrays["vectors"])}, len(towers))

    def project(self, texts: Texts) -> Array:
        return texts.words @ self.arrays["words"] + texts.frozen @ self.arrays["frozen"]

    def embed(self, texts: Texts) -> Array:
        """Unit vectors from text alone."""
        members = unit(self.project(texts).reshape(len(texts), self._members, -1))
        return members.reshape(len(texts), -1) * np.float32(self._members**-0.5)

    @property
    def vectors(self) -> Array:
        """The fitted items' unit vectors, with their own part."""
        return self.arrays["vectors"]

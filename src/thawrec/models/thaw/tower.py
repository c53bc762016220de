"""The text tower, once trained: it puts texts where the same people's likes are."""

from thawrec.arrays import Array, Arrays, unit
from thawrec.text.corpus import Texts


class Tower:
    """`arrays` holds a vector per word (`words`), the map from frozen vectors (`frozen`) and a vector per fitted item
    (`own`), which takes up what its text doesn't say."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays

    def project(self, texts: Texts) -> Array:
        return texts.words @ self.arrays["words"] + texts.frozen @ self.arrays["frozen"]

    def embed(self, texts: Texts) -> Array:
        """Unit vectors from text alone."""
        return unit(self.project(texts))

    @property
    def vectors(self) -> Array:
        """The fitted items' unit vectors, with their own part."""
        return self.arrays["vectors"]

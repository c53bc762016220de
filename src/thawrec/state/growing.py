"""Arrays of exact length that grow without being copied each time."""

from thawrec.arrays import Array, grown


class Growing:
    def __init__(self, values: Array) -> None:
        self._room, self._count = values, len(values)

    def append(self, values: Array) -> Array:
        """Returns the whole array."""
        known, self._count = self._count, self._count + len(values)
        self._room = grown(self._room, self._count)
        self._room[known : self._count] = values
        return self._room[: self._count]

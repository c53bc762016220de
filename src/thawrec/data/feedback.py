"""What an event counts for."""

from thawrec.data.options import DataOptions
from thawrec.data.tables import FOREVER


def rate(
    type: str | None, rating: float | None, weight: float | None, time: int | None, options: DataOptions
) -> tuple[float, bool, int]:
    """One event's weight, whether it is a goal, and until when its item counts as seen."""
    weight = 1.0 if weight is None else weight
    return weight, weight > 0, FOREVER

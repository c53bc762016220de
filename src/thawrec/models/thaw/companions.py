"""The items that the same people like."""

import numpy as np

from thawrec.arrays import Array
from thawrec.jit import kernel
from thawrec.models.thaw.edges import TEXT_WEIGHT, unpacked
from thawrec.models.thaw.peers import PEERS
from thawrec.models.thaw.request import Net, history_of, links_of
from thawrec.neighbours.sparse import mixed_rows
from thawrec.neighbours.top import top

MIXED = 16  # anchors that stand in for an item without likes


@kernel
def companions(net_fields: tuple, starts: Array, columns: Array, values: Array, item: int) -> tuple[Array, Array]:
    """An anchor's row of `together`; for another item, a mix of those of the anchors that its text is regressed on."""
    net = Net(*net_fields)
    sources, weights = np.full(1, item, np.int32), np.ones(1, np.float32)
    if item + 1 >= len(starts) or starts[item] == starts[item + 1]:
        late = int(net.slots[item] >= len(net.vectors))
        (numbers, ends), run = links_of(net)[late], history_of(net, sources, weights).runs[late, 0]
        first, stop = np.int64(run[0]) + PEERS * late, np.int64(run[1])
        sources, weights = np.empty(stop - first, np.int32), np.empty(stop - first, np.float32)
        for place in range(len(sources)):
            sources[place], weights[place] = ends[first + place, -1], unpacked(numbers[first + place, TEXT_WEIGHT])
    mixed, longest = top(weights, MIXED, 0.0), 0
    for place, entry in enumerate(mixed):  # they are in order, so none is overwritten before its turn
        sources[place], weights[place] = sources[entry], weights[entry]
        longest = max(longest, starts[sources[place] + 1] - starts[sources[place]])
    found, sums = mixed_rows((starts, columns, values), sources[: len(mixed)], weights, sources[:0])
    for place in range(len(sums)):
        sums[place] *= found[place] != item
    best = top(sums, longest, 0.0)
    for place, entry in enumerate(best):
        found[place], sums[place] = found[entry], sums[entry]
    return found[: len(best)], sums[: len(best)]

"""From a flow to the moves that it is made of."""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, spread, sum_by
from exactrepair.transport.network import Network

_UNITS = 2.0**60  # all the mass, as whole numbers that leave 64 bits room for sums
_SLIVER = 2**8  # so many units are the rounding of a double: 2**-52 of all the mass
_ROUNDS_A_WATCH = 32  # most flows are delivered sooner, and their cycles are shorter
_ROUNDS_FOR_CYCLES = 1_000  # beyond the longest path; what still circles then is dropped

Moves = tuple[Ints, Ints, Floats]
"""Moves between a grid's flat cells: sources, targets and masses."""


def follow(net: Network, supply: Floats, flow: Floats) -> Moves:
    """Split a flow into moves between flat cells.

    Each node lays what it receives, and what it passes on or keeps, along one stretch of a line.
    A parcel is an interval of that line, and an arc shifts it to the stretch of the next node, so
    all parcels advance together and their number stays near the number of arcs in use.
    A cell's own mass comes first on its stretch, and so does staying: all that can stay does.
    """
    unit = (supply.sum() + flow.sum()) / _UNITS
    used = np.flatnonzero(flow > unit * _SLIVER)
    used = used[np.argsort(~net.stays(used), kind="stable")]
    sources = np.flatnonzero(supply > 0)
    held, carried = (
        np.rint(part / unit).astype(np.int64) for part in (supply[sources], flow[used])
    )
    in_node, in_size = np.concatenate([sources, net.head[used]]), np.concatenate([held, carried])
    received, sent = np.zeros((2, net.nodes), dtype=np.int64)
    np.add.at(received, in_node, in_size)
    np.add.at(sent, net.tail[used], carried)
    stretch = np.maximum(received, sent)
    origin = np.cumsum(stretch) - stretch
    arrivals = _lay_out(in_node, in_size, origin)
    first, entry = arrivals[: len(sources)], arrivals[len(sources) :]
    size = np.concatenate([stretch - sent, carried])
    start = _lay_out(np.concatenate([np.arange(net.nodes), net.tail[used]]), size, origin)
    shift = np.concatenate([np.zeros(net.nodes, dtype=np.int64), entry - start[net.nodes :]])
    slots = np.flatnonzero(size)
    slots = slots[np.argsort(start[slots])]
    line = _Slots(start[slots], (start + size)[slots], shift[slots], slots >= net.nodes)
    parcel, slot, mass = line.deliver(first, first + held, net.nodes + _ROUNDS_FOR_CYCLES)
    served = np.full(net.nodes, -1)
    served[net.sink] = net.cell[net.sink]
    end = served[slots[slot]]
    pairs, pair = np.unique((sources[parcel] * len(net.sink) + end)[end >= 0], return_inverse=True)
    return pairs // len(net.sink), pairs % len(net.sink), sum_by(pair, mass[end >= 0] * unit)


class _Slots(NamedTuple):
    """Intervals that cover the line in order. Each keeps its mass, or shifts it ``onward``."""

    start: Ints
    end: Ints
    shift: Ints
    onward: Bools

    def deliver(self, low: Ints, high: Ints, rounds: int) -> tuple[Ints, Ints, Ints]:
        """For each piece of the parcels ``[low, high)``: its parcel, its last slot and its size.

        A light parcel goes round a cycle of the flow as often as it fits into that flow. So from
        time to time each notes its slot, and when it is back there it skips the laps that would
        take it through the same slots.
        """
        parcel, arrived = np.arange(len(low)), []
        laps: Ints | None = None
        for step in range(rounds):
            first = self.start.searchsorted(low, "right") - 1
            whole, place = spread(self.start.searchsorted(high) - first)
            slot = first[whole] + place
            low = np.maximum(low[whole], self.start[slot])
            high = np.minimum(high[whole], self.end[slot])
            real = high - low > _SLIVER
            kept, onward = real & ~self.onward[slot], real & self.onward[slot]
            arrived.append((parcel[whole[kept]], slot[kept], (high - low)[kept]))
            whole, slot, low, high = whole[onward], slot[onward], low[onward], high[onward]
            if not len(whole):
                break
            parcel, shift = parcel[whole], self.shift[slot]
            if step >= _ROUNDS_A_WATCH:
                room = np.stack([low - self.start[slot], self.end[slot] - high])
                fresh = np.vstack([slot, np.zeros_like(slot), room])
                laps = fresh if laps is None or step % _ROUNDS_A_WATCH == 0 else laps[:, whole]
                shift = shift + _skip_laps(laps, fresh, shift)
            low, high = low + shift, high + shift
        parcel, slot, size = (np.concatenate(part) for part in zip(*arrived, strict=True))
        return parcel, slot, size


def _skip_laps(laps: Ints, fresh: Ints, shift: Ints) -> Ints:
    """How far each parcel may jump. ``laps`` is brought up to date.

    Its rows are a parcel's noted slot, its drift since then, and the least room that it had in any
    slot on its left and on its right. ``fresh`` holds the same for a lap that begins now.
    """
    home, drift, left, right = laps
    room = np.where(drift < 0, np.minimum(left, fresh[2]), np.minimum(right, fresh[3]))
    jump = np.where(home == fresh[0], room // np.maximum(np.abs(drift), 1) * drift, 0)
    laps[2:] = np.minimum(laps[2:], fresh[2:])
    laps[0, jump != 0] = -1
    drift += shift
    return jump


def _lay_out(node: Ints, size: Ints, origin: Ints) -> Ints:
    """Where each item starts when a node's items lie end to end from its origin."""
    order = node.argsort(kind="stable")
    node, size = node[order], size[order]
    before, start = size.cumsum() - size, np.empty_like(size)
    start[order] = origin[node] + before - before[node.searchsorted(node)]
    return start

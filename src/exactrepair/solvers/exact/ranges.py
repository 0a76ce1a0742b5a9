"""Range reduction: a smaller box, from the multipliers of a solved relaxation or from equations."""

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.solvers.exact.jit import forced, inlined, inner, summing
from exactrepair.solvers.exact.safe import add_least, certify, most_slack, weigh_rows
from exactrepair.solvers.exact.simplex import (
    BASIC,
    CUT,
    DUAL,
    KIND,
    POINT,
    REDUCED,
    SIGN,
    Basis,
    BilinearProgram,
    bound_slopes,
    row_slopes,
    take_variable,
)
from exactrepair.solvers.exact.tape import NARROWED, Scratch, has_room, note_rows

_LIMIT, _RISE, _PRICE, _REST = range(4)  # the lines of Scratch.slacks
_WORTH_CUTTING = 0.15  # a smaller cut from a factor's range is not worth renewing its rows
_LEAST_SLOPE = 1e-12  # less is rounding
_RATE_STEP = 1.3  # a rate this far from the best one cuts nearly as much
_LEAST_RATE = 0.02  # of the rate at which nothing is cut
_SUM_ROUNDING = 1e-14  # of a sum's terms: the worst case for a hundred of them


@inner
def tighten(
    program: BilinearProgram, box: Floats, basis: Basis, cutoff: float, scratch: Scratch
) -> float:
    """Cut from the box what costs more than ``cutoff``; return the largest share cut from a side.

    A factor can move from the point only by slack in active rows and bounds. Each unit of slack
    costs its multiplier, and some slacks are limited by the box, so the furthest move is a
    continuous knapsack problem. Its dual variable is the *rate*: the move for each unit of cost.
    """
    row, rho, alpha, n = scratch.row, scratch.rho, scratch.alpha, len(program.cost)
    room, largest = max(cutoff - basis.reals[POINT, n], 1e-300), 0.0
    _prepare(program, box, basis, scratch)
    for v in range(program.strata[0, 0], n):
        for end in range(2):
            width, sign = box[1, v] - box[0, v], 2.0 * end - 1.0
            reach = sign * (box[end, v] - scratch.values[v]) - _WORTH_CUTTING * width
            if reach <= 0 or width < 1e-11 or not has_room(scratch):
                continue
            take_variable(row, v, sign, 0.0)
            rate = _best_rate(program, box, basis, room, reach, scratch)
            if rate == np.inf:
                continue
            # `certify`, with the rows' sum put together from the two that are known.
            sides = weigh_rows(program, box, basis, rate, row, rho)
            limit = rate * cutoff - add_least(sides, box, rate, scratch.slacks[_REST], alpha)
            limit = max(limit, sign * box[1 - end, v])
            if limit < sign * box[end, v]:
                largest = max(largest, (sign * box[end, v] - limit) / width)
                box[end, v] = sign * limit
                value, scale = (cutoff, 1 / rate) if rate > 0 else (np.inf, 1.0)
                note_rows(scratch, NARROWED, value, basis, scale)
    return largest


@inlined
def _prepare(program: BilinearProgram, box: Floats, basis: Basis, scratch: Scratch) -> None:
    """Find each active row's limit, and what the rows times their duals leave of the costs."""
    (_, reals, ints), slacks = basis, scratch.slacks
    for k in range(ints[BASIC, len(program.cost)]):
        scratch.rho[k] = slacks[_LIMIT, k] = 0.0
        if ints[KIND, k] == CUT:
            reals[DUAL, k] = max(reals[DUAL, k], 0.0)
            slacks[_LIMIT, k] = most_slack(program, box, basis, k)
    take_variable(scratch.row, 0, 0.0, 0.0)
    certify(program, box, basis, 1.0, scratch.row, scratch.rho, scratch.alpha)
    for j in range(len(program.cost)):
        slacks[_REST, j] = program.cost[j] - scratch.alpha[j]


@inlined
def _best_rate(
    program: BilinearProgram, box: Floats, basis: Basis, room: float, reach: float, scratch: Scratch
) -> float:
    """The rate that best limits the rise of the row in hand; infinite if it may rise by ``reach``.

    No row without a limit gets a negative multiplier at this rate. The active rows go first, since
    they are far quicker to read than the variables.
    """
    (_, reals, ints), rho, alpha, slacks = basis, scratch.rho, scratch.alpha, scratch.slacks
    rate, count, first = 0.0, 0, program.strata[0, 0]
    row_slopes(program, basis, scratch.row, rho)
    for k in range(ints[BASIC, len(program.cost)]):
        if rho[k] > _LEAST_SLOPE:
            if slacks[_LIMIT, k] < np.inf:
                count = _enter_slack(slacks, count, rho[k], reals[DUAL, k], slacks[_LIMIT, k])
            elif rho[k] > rate * reals[DUAL, k]:
                rate = max(rate, rho[k] / max(reals[DUAL, k], 1e-300))
                if rate * room >= reach:
                    return np.inf
        elif rho[k] > -_LEAST_SLOPE:
            rho[k] = 0.0
    rate = _knapsack(slacks, count, rate, room, reach)
    if rate == np.inf:
        return rate
    bound_slopes(program, basis, scratch.row, rho, alpha)
    for j in range(len(program.cost)):
        slope, price = reals[SIGN, j] * alpha[j], reals[SIGN, j] * reals[REDUCED, j]
        if slope > max(_LEAST_SLOPE, rate * price):
            if j < first:
                rate = max(rate, slope / max(price, 1e-300))
            else:
                limit = abs(box[int(reals[SIGN, j] > 0), j] - reals[POINT, j])
                count = _enter_slack(slacks, count, slope, price, limit)
    return _knapsack(slacks, count, rate, room, reach)


@forced
def _enter_slack(slacks: Floats, count: int, slope: float, price: float, limit: float) -> int:
    """Enter what the whole of a limited slack adds to the row, and what it costs."""
    slacks[_RISE, count], slacks[_PRICE, count] = slope * limit, max(price, 0.0) * limit
    return count + 1


@summing
def _knapsack(slacks: Floats, count: int, rate: float, room: float, reach: float) -> float:
    """Raise the rate until ``room`` pays for all the slacks that give more than that.

    The result is infinite if the rise is then ``reach`` or more.
    """
    while rate * room < reach:
        rise, price = 0.0, 0.0
        for k in range(count):
            taken = slacks[_RISE, k] > rate * slacks[_PRICE, k]
            rise, price = rise + taken * slacks[_RISE, k], price + taken * slacks[_PRICE, k]
        if price <= room:
            return rate if rise + rate * (room - price) < reach else np.inf
        if rise * room >= reach * price:  # A part of each already makes such a rise.
            break
        rate = max(_RATE_STEP * rate, _LEAST_RATE * reach / room)
    return np.inf


@inner
def propagate(program: BilinearProgram, box: Floats) -> None:
    """Narrow the box by each equation among the factors, such as ``Σ a = 1``."""
    start, place, value = program.by_expression
    for e in program.equations:
        least, most, size = 0.0, 0.0, 0.0
        for k in range(start[e], start[e + 1]):
            low, high = value[k] * box[0, place[k]], value[k] * box[1, place[k]]
            least, most = least + min(low, high), most + max(low, high)
            size += abs(low) + abs(high)
        rise, fall = _SUM_ROUNDING * size - least, _SUM_ROUNDING * size + most
        for k in range(start[e], start[e + 1]):
            v, weight = place[k], abs(value[k])
            up, down = (rise, fall) if value[k] > 0 else (fall, rise)
            lower, upper = box[0, v], box[1, v]
            box[1, v] = max(lower, min(upper, lower + up / weight))
            box[0, v] = min(box[1, v], max(lower, upper - down / weight))

"""Proximal mini-batch steps with variance reduction (Johnson and Zhang, 2013; Xiao and Zhang, 2014).

Coordinates are the numbers, then the levels, then one that stands for every level held still. The first few
are the core, whose steps are scaled by a matrix; the others are scaled by their own curvature. A level
outside the core takes its share of the full gradient and of the penalty only when a row has it (Pedregosa,
Leblond and Lacoste-Julien, 2017), so a step costs the same however many levels there are.
"""

import math
from typing import Any

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import helper, kernel
from streamreg.kernels.pointers import call

LINKS = ("identity", "logit", "probit", "cloglog", "log")  # A logit of several predictors is the softmax.
DECAY = 4.0  # Step k has the rate DECAY / (k + DECAY), which leaves a weighted average of all the steps.
_OVERSHOOT = 1.2
_CUTS = 60
_LEAP = 1.0  # The most that one step of a level outside the core adds to a linear predictor.


@helper
def _exp(eta: float) -> float:
    return math.exp(min(eta, 300.0))


@helper
def _normal_hazard(eta: float) -> float:
    """The normal density over its distribution function."""
    if eta < -35:
        return -eta - 1 / eta + 2 / eta**3
    return math.sqrt(2 / math.pi) * math.exp(-eta * eta / 2) / math.erfc(-eta / math.sqrt(2))


@helper
def _slope(link: int, power: float, eta: float, y: float) -> float:
    if link == 0:
        return eta - y
    if link == 1:
        return 1 / (1 + _exp(-eta)) - y
    if link == 2:
        return (1 - y) * _normal_hazard(-eta) - y * _normal_hazard(eta)
    if link == 3:
        rate = _exp(max(eta, -300.0))
        return (1 - y) * rate - y * rate / math.expm1(min(rate, 700.0))
    return _exp((2 - power) * eta) - y * _exp((1 - power) * eta)


@helper
def _slopes(link: int, power: float, eta: Floats, y: Floats, w: Floats, out: Floats) -> None:
    if len(eta) == 1:
        for i in range(len(y)):
            out[0, i] = w[i] * _slope(link, power, eta[0, i], y[i])
        return
    for i in range(len(y)):
        top, total = eta[0, i], 0.0
        for k in range(len(eta)):
            top = max(top, eta[k, i])
        for k in range(len(eta)):
            out[k, i] = math.exp(eta[k, i] - top)
            total += out[k, i]
        for k in range(len(eta)):
            out[k, i] = w[i] * (out[k, i] / total - (k == y[i]))


@kernel("i8 f8 f8[2] f8[1] f8[1] f8[2]!")
def slopes(link: int, power: float, eta: Floats, y: Floats, w: Floats, out: Floats) -> None:
    """The weighted derivative of each row's loss in eta, which is (predictors, rows)."""
    _slopes(link, power, eta, y, w, out)


@helper
def _batch_slopes(loss: Any, low: int, high: int, eta: Floats, out: Floats) -> None:
    link, power, function, board, y, w = loss
    if not function:
        _slopes(link, power, eta, y[low:high], w[low:high], out)
        return
    for k in range(len(eta)):
        for i in range(high - low):
            board[low + i, k] = eta[k, i]
    call(function, low, high)
    for k in range(len(eta)):
        for i in range(high - low):
            out[k, i] = w[low + i] * board[low + i, k]


@helper
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(second)):
        total += first[i] * second[i]
    return total


@helper
def _add(target: Floats, source: Floats, scale: float) -> None:
    for i in range(len(source)):
        target[i] += scale * source[i]


@helper
def _predict(x: Floats, codes: Ints, values: Floats, low: int, high: int, coef: Floats, out: Floats) -> None:
    for k in range(len(out)):
        eta = out[k]
        for i in range(high - low):
            eta[i] = 0.0
            for slot in range(codes.shape[1]):
                eta[i] += (values[low + i, slot] if len(values) else 1.0) * coef[codes[low + i, slot], k]
        for j in range(len(x)):
            if coef[j, k] != 0:
                _add(eta, x[j, low:high], coef[j, k])


@helper
def _shrunk(value: float, by: float) -> float:
    return math.copysign(max(abs(value) - by, 0.0), value)


@helper
def _core_step(
    matrix: Floats, inverse: Floats, g: Floats, l1: Floats, b: Floats, cycles: int, step: Floats, work: Floats
) -> float:
    """Minimise g'd + d' matrix d / 2 + sum(l1 |b + d|), and return d' matrix d.

    `inverse` solves it while no sign changes; coordinate descent does the rest.
    """
    q, reach = len(g), 1.0
    for j in range(q):
        work[j] = g[j] + (math.copysign(l1[j], b[j]) if b[j] != 0 else 0.0)
    for j in range(q):
        step[j] = -_dot(inverse[j], work)
    if cycles == 0:
        return -_dot(step, work)
    for j in range(q):
        if l1[j] > 0 and b[j] * (b[j] + step[j]) < 0:
            reach = min(reach, -b[j] / step[j])
    for j in range(q):
        step[j] *= reach
    for j in range(q):
        work[j] = g[j] + _dot(matrix[j], step[:q])
    size = 0.0
    for _ in range(cycles):
        moved = 0.0
        for j in range(q):
            if matrix[j, j] > 0:
                new = _shrunk((b[j] + step[j]) * matrix[j, j] - work[j], l1[j]) / matrix[j, j] - b[j]
                if new != step[j]:
                    _add(work, matrix[j], new - step[j])
                    moved += (new - step[j]) ** 2 * matrix[j, j]
                    step[j] = new
        size = _dot(step, work) - _dot(step, g)
        if moved <= 1e-7 * size:
            break
    return size


@kernel(
    "f8[2] i4[2] f8[2] f8[1] f8[1] i8 f8 i8 f8[2]! f8[2] f8[2] i8[2] f8[1] f8 b1 "
    "f8[2] f8[2] f8[2] f8[1] f8[1] f8[1] f8[2] f8[2] f8[2] i8 f8[2] f8[2]!"
)
def sweep(
    x: Floats, codes: Ints, values: Floats, y: Floats, w: Floats,
    link: int, power: float, function: int, board: Floats,
    eta0: Floats, slope0: Floats, batches: Ints, rates: Floats, rate: float, adaptive: bool,
    gradient: Floats, curvature: Floats, spring: Floats, counts: Floats, l1: Floats, l2: Floats,
    matrix: Floats, inverse: Floats, springs: Floats, cycles: int, anchor: Floats, move: Floats,
) -> float:  # fmt: skip
    """One step for each (start, stop) of `batches`, from `anchor`, adding up in `move`.

    `eta0`, `slope0` and the full `gradient` are those at the anchor. The objective is the rows' loss, the
    penalty, and a quadratic whose Hessian is `spring` on the diagonal plus `springs` in the core. If
    `adaptive`, a step is cut until the batch's own slope along it is not much past zero. Returns the gain
    that a full step in the core promised at the anchor.

    The loss is that of `link` and `power`, unless `function` is the address of one that turns the linear
    predictors in `board[start:stop]` into slopes.
    """
    loss = link, power, function, board, y, w
    (n_coordinates, n_predictors), n_numbers = move.shape, len(x)
    q, longest = len(matrix), 0
    core = q // n_predictors
    always = max(core, n_numbers)
    for batch in range(len(batches)):
        longest = max(longest, batches[batch, 1] - batches[batch, 0])
    shape = (n_predictors, longest)
    eta, slope, change, trial, ahead = (
        np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape),
    )  # fmt: skip
    sums, step = np.zeros(move.shape), np.zeros(move.shape)
    hits, seen, touched = np.zeros(n_coordinates), np.zeros(n_coordinates), np.arange(n_coordinates)
    reach = np.zeros(n_coordinates)
    g, b, thresholds, work, core_step = np.zeros(q), np.zeros(q), np.zeros(q), np.zeros(q), np.zeros(q)
    flat_move, promise = move.reshape(-1), 0.0
    for batch in range(len(batches)):
        low, high = batches[batch, 0], batches[batch, 1]
        n, share, n_touched = high - low, (high - low) / len(y), always

        # How far the batch's gradient has come since the anchor.
        _predict(x, codes, values, low, high, move, eta)
        for k in range(n_predictors):
            _add(eta[k], eta0[k, low:high], 1.0)
        _batch_slopes(loss, low, high, eta, slope)
        for k in range(n_predictors):
            for i in range(n):
                change[k, i] = slope[k, i] - slope0[k, low + i]
            for j in range(n_numbers):
                sums[j, k] = _dot(change[k], x[j, low:high])
        for i in range(n):
            for slot in range(codes.shape[1]):
                j = codes[low + i, slot]
                if always <= j < n_coordinates - 1 and hits[j] == 0:
                    touched[n_touched] = j
                    n_touched += 1
                hits[j] += 1
                reach[j] = max(reach[j], abs(values[low + i, slot]) if len(values) else 1.0)
                for k in range(n_predictors):
                    sums[j, k] += (values[low + i, slot] if len(values) else 1.0) * change[k, i]

        # The step, and how much the scaling expects the batch's slope to rise along it.
        for a in range(q):
            j, k = a // n_predictors, a % n_predictors
            b[a], thresholds[a] = anchor[j, k] + move[j, k], rates[batch] * l1[j]
            pull = spring[j, k] * move[j, k] + (_dot(springs[a], flat_move[:q]) if len(springs) else 0.0)
            g[a] = rates[batch] * (sums[j, k] / share + gradient[j, k] + pull + l2[j] * b[a])
        size = _core_step(matrix, inverse, g, thresholds, b, cycles, core_step, work)
        for a in range(q):
            step[a // n_predictors, a % n_predictors] = core_step[a]
        if batch == 0:
            promise = size / (2 * rates[0] ** 2)
        expected, stiffness = size * share / rates[batch], 0.0
        for j in touched[core:n_touched]:
            part, own_rate = share, rates[batch]
            if j >= n_numbers:
                part = hits[j] / counts[j]
                own_rate = rate * DECAY * part / (seen[j] + DECAY * part)
                own_rate = own_rate if adaptive else min(rate * part / share, max(rate, 1.0))
                seen[j] += part
            for k in range(n_predictors):
                now, bend = anchor[j, k] + move[j, k], curvature[j, k] + l2[j]
                if bend > 0:
                    pull = sums[j, k] / part + gradient[j, k] + spring[j, k] * move[j, k] + l2[j] * now
                    step[j, k] = _shrunk(now * bend - own_rate * pull, own_rate * l1[j]) / bend - now
                    pushed = step[j, k] * bend * part / own_rate
                    # One level may leap unnoticed by the batch's slope, where the loss flattens out.
                    if adaptive and link != 0 and abs(step[j, k]) * reach[j] > _LEAP:
                        step[j, k] = math.copysign(_LEAP / reach[j], step[j, k])
                    expected += step[j, k] * pushed
                    stiffness += step[j, k] ** 2 * (spring[j, k] + l2[j]) * part

        length = 1.0
        if adaptive and expected > 0:
            _predict(x, codes, values, low, high, step, change)
            for _ in range(_CUTS):
                for k in range(n_predictors):
                    for i in range(n):
                        trial[k, i] = eta[k, i] + length * change[k, i]
                _batch_slopes(loss, low, high, trial, ahead)
                rise = length * stiffness
                for k in range(n_predictors):
                    for i in range(n):
                        rise += (ahead[k, i] - slope[k, i]) * change[k, i]
                if rise <= _OVERSHOOT * expected:
                    break
                length *= min(expected / rise, 0.8) if rise < 10 * expected else 0.1

        for j in touched[:n_touched]:
            for k in range(n_predictors):
                now = anchor[j, k] + move[j, k]
                zeroed = l1[j] > 0 and now + step[j, k] == 0
                move[j, k] = -anchor[j, k] if zeroed else move[j, k] + length * step[j, k]
                sums[j, k] = step[j, k] = 0.0
            hits[j] = 0.0
    return promise


@kernel("f8[2] i4[2] f8[2] f8[1] f8[2]!")
def add_level_products(x: Floats, codes: Ints, values: Floats, weights: Floats, out: Floats) -> None:
    """The rows of X' diag(weights) X for the levels among the first `len(out)` coordinates."""
    for i in range(len(codes)):
        for slot in range(codes.shape[1]):
            j = codes[i, slot]
            if j < len(out):
                weight = weights[i] * (values[i, slot] if len(values) else 1.0)
                for column in range(len(x)):
                    out[j, column] += weight * x[column, i]
                for other in range(codes.shape[1]):
                    if codes[i, other] < len(out):
                        out[j, codes[i, other]] += weight * (values[i, other] if len(values) else 1.0)


@kernel("f8[2] f8[1] f8[2]!")
def weigh_squares(x: Floats, weights: Floats, out: Floats) -> None:
    """out[:, 0] = x**2 @ weights."""
    for j in range(len(x)):
        column, total = x[j], 0.0
        for i in range(len(weights)):
            total += column[i] * column[i] * weights[i]
        out[j, 0] = total

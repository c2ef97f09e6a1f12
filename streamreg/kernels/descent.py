"""Minimising b'Hb / 2 - c'b + sum(l1 |b| + l2 b^2 / 2), for H with a unit (or zero) diagonal.

Coordinate descent finds which coefficients are non-zero, but crawls on correlated columns. So every few
sweeps a Newton step solves for the non-zero ones: by conjugate gradients while those converge quickly, and
by Cholesky otherwise. Throughout, `slope` is Hb - c.
"""

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import helper, kernel

_ROUNDS = 2000
_DIRECT = 24  # Up to this many terms, Cholesky is the cheaper.
_JITTER = 1e-12  # Keeps the Newton step finite where the non-zero columns are dependent.


@helper
def _add(target: Floats, source: Floats, scale: float) -> None:
    for j in range(len(target)):
        target[j] += scale * source[j]


@helper
def _dot(first: Floats, second: Floats, n: int) -> float:
    total = 0.0
    for j in range(n):
        total += first[j] * second[j]
    return total


@helper
def _sweep(h: Floats, l1: Floats, l2: Floats, b: Floats, slope: Floats, least: float) -> float:
    """One cycle of coordinate descent, which passes over moves below `least`. Returns the largest."""
    worst = 0.0
    for j in range(len(b)):
        if h[j, j] > 0:
            pull = b[j] * h[j, j] - slope[j]
            step = np.copysign(max(abs(pull) - l1[j], 0.0), pull) / (h[j, j] + l2[j]) - b[j]
            move = abs(step) * (h[j, j] + l2[j])
            if move > least or (step != 0 and step == -b[j]):
                b[j] += step
                _add(slope, h[j], step)
            worst = max(worst, move)
    return worst


@helper
def _conjugate_gradients(
    h: Floats, l2: Floats, support: Ints, right: Floats, step: Floats, goal: float
) -> bool:
    k = len(support)
    residual, direction, image = right.copy(), np.zeros(len(h)), np.zeros(k)
    previous = 1.0
    for _ in range(12 + k // 8):
        size, worst = 0.0, 0.0
        for a in range(k):
            size += residual[a] ** 2 / (1 + l2[support[a]])
            worst = max(worst, abs(residual[a]))
        if worst <= goal:
            return True
        for a in range(k):
            j = support[a]
            direction[j] = residual[a] / (1 + l2[j]) + size / previous * direction[j]
        bend, previous = 0.0, size
        for a in range(k):
            j = support[a]
            image[a] = _dot(h[j], direction, len(h)) + (l2[j] + _JITTER) * direction[j]
            bend += image[a] * direction[j]
        if bend <= 0:
            return False
        for a in range(k):
            step[a] += size / bend * direction[support[a]]
            residual[a] -= size / bend * image[a]
    return False


@helper
def _cholesky(
    h: Floats, l2: Floats, support: Ints, right: Floats, step: Floats, lower: Floats, valid: int
) -> None:
    """The first `valid` rows of the factor are already in `lower`."""
    k = len(support)
    for a in range(k):
        row, j = lower[a], support[a]
        if a >= valid:
            for c in range(a):
                row[c] = (h[j, support[c]] - _dot(row, lower[c], c)) / lower[c, c]
            row[a] = np.sqrt(max(h[j, j] + l2[j] - _dot(row, row, a), 0.0) + _JITTER)
        step[a] = (right[a] - _dot(row, step, a)) / row[a]
    for a in range(k - 1, -1, -1):
        step[a] /= lower[a, a]
        _add(step[:a], lower[a], -step[a])


@helper
def _advance(
    h: Floats, l1: Floats, l2: Floats, support: Ints, right: Floats, step: Floats, b: Floats, slope: Floats
) -> bool:
    """Take the step, leaving at zero whatever would change sign; or, if that does not lower the objective,
    go only as far as the first such change. Returns whether any did."""
    k, reach, first = len(support), 1.0, -1
    for a in range(k):
        j = support[a]
        if l1[j] > 0 and b[j] * (b[j] + step[a]) < 0 and -b[j] / step[a] < reach:
            reach, first = -b[j] / step[a], a
    move, change = np.zeros(k), np.zeros(len(b))
    for cautious in (False, True):
        for j in range(len(b)):
            change[j] = 0.0
        for a in range(k):
            j = support[a]
            move[a] = reach * step[a] if cautious else step[a]
            if a == first or (l1[j] > 0 and b[j] * (b[j] + move[a]) < 0):
                move[a] = -b[j]
            _add(change, h[j], move[a])
        gain = 0.0
        for a in range(k):
            gain += move[a] * (right[a] - (change[support[a]] + l2[support[a]] * move[a]) / 2)
        if gain > 0 or first < 0:
            break
    for a in range(k):
        b[support[a]] += move[a]
    _add(slope, change, 1.0)
    return first >= 0


@helper
def _centre_classes(lasso: Floats, ridge: Floats, b: Floats, classes: int) -> None:
    """Adding one number to a term in every class changes only the penalty, least at a median of zero.

    That also keeps the non-zero columns independent, without which no Newton step exists.
    """
    terms = len(b) // classes
    for term in range(terms if classes > 1 else 0):
        movable, middle = ridge[term] == 0, term
        for j in range(term, len(b), terms):
            movable = movable and b[j] != 0 and lasso[j] > 0
        for j in range(term, len(b) * movable, terms):
            below = 0
            for k in range(term, len(b), terms):
                below += b[k] * lasso[k] < b[j] * lasso[j] or (b[k] * lasso[k] == b[j] * lasso[j] and k < j)
            if below == (classes - 1) // 2:
                middle = j
        shift = b[middle] * lasso[middle]
        for j in range(term, len(b) * movable, terms):
            b[j] = 0.0 if j == middle else b[j] - shift / lasso[j]


@kernel("f8[2] f8[1] f8[1] f8[1] f8 i8 f8[1]! f8[1]! f8[2]!")
def descend(
    h: Floats,
    lasso: Floats,
    ridge: Floats,
    alphas: Floats,
    tol: float,
    classes: int,
    b: Floats,
    slope: Floats,
    path: Floats,
) -> bool:
    """Solve for each alpha in turn, from `b`, until no optimality condition is off by more than `tol`."""
    p = len(b)
    l1, l2, lower = np.zeros(p), np.zeros(p), np.empty((p, p))
    support, k, valid, direct = np.zeros(p, np.int64), 0, 0, False
    for point in range(len(alphas)):
        for j in range(p):
            l1[j], l2[j] = alphas[point] * lasso[j], alphas[point] * ridge[j]
            if ridge[j] > 0:
                valid = 0
        for attempt in range(_ROUNDS + 1):
            if attempt == _ROUNDS:
                return False
            goal = tol
            for j in range(p):
                goal = max(goal, 1e-14 * abs(b[j]) * (1 + l2[j]), 1e-14 * l1[j] * (b[j] != 0))
            goal *= 1 + attempt // 20  # Rounding may keep the last digits from settling.
            if _sweep(h, l1, l2, b, slope, goal / 4) <= goal:
                break
            _centre_classes(lasso, ridge, b, classes)
            for _ in range(p + 1):
                # Terms keep their order in the support, so that the leading rows of the factor stay valid.
                listed, n = np.zeros(p, np.bool_), 0
                for a in range(k):
                    if b[support[a]] != 0:
                        listed[support[a]], support[n] = True, support[a]
                        n += 1
                    else:
                        valid = min(valid, n)
                for j in range(p):
                    if b[j] != 0 and not listed[j]:
                        support[n] = j
                        n += 1
                k = n
                right, step = np.empty(k), np.zeros(k)
                for a in range(k):
                    j = support[a]
                    right[a] = -(slope[j] + l2[j] * b[j] + np.copysign(l1[j], b[j]))
                factored = direct or k <= _DIRECT or (k - valid) * 8 < 96 + k
                if factored or not _conjugate_gradients(h, l2, support[:k], right, step, goal / 2):
                    _cholesky(h, l2, support[:k], right, step, lower, valid)
                    valid, direct = k, direct or not factored
                if not _advance(h, l1, l2, support[:k], right, step, b, slope):
                    break
        for j in range(p):
            path[point, j] = b[j]
    return True

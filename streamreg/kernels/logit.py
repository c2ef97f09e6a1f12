"""The logistic and softmax losses, for many models at once.

Numba does not vectorise `exp` and `log1p`, and NumPy's need a sweep of memory each (and are ten times slower
without AVX-512). So these have their own series for them, which are good to the last digit or two.
"""

import math

import numpy as np

from streamreg.arrays import Floats
from streamreg.kernels.jit import helper, kernel, strict

_RUN = 2048  # Values that stay in the first-level cache between the two halves of the work.
_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10  # Multiples of the first are exact.
_ROUNDER = 1.5 * 2.0**52  # Adding this leaves the nearest whole number in the lowest bits.
_EXP = tuple(1 / math.factorial(k) for k in range(14))
_ATANH = tuple(2 / (2 * k + 1) for k in range(10))
_FOLDED = math.sqrt(2) - 1


@strict
def _split(x: float) -> tuple[float, float]:
    """x = k log(2) + r. Returns 2**k and r."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    k, bits = shifted - _ROUNDER, (np.float64(shifted).view(np.int64) + 1023) << 52
    return np.int64(bits).view(np.float64), (x - k * _LN2_HIGH) - k * _LN2_LOW


@helper
def _exp(x: float) -> float:
    """For x of 0 or less. It is 0 where doubles start to lose digits."""
    power, r = _split(x)
    c, r2 = _EXP, r * r
    even = c[2] + r2 * (c[4] + r2 * (c[6] + r2 * (c[8] + r2 * (c[10] + r2 * c[12]))))
    odd = c[1] + r2 * (c[3] + r2 * (c[5] + r2 * (c[7] + r2 * (c[9] + r2 * (c[11] + r2 * c[13])))))
    return 0.0 if x < -708 else power * (1 + (r * odd + r2 * even))


@helper
def _log1p(t: float) -> float:
    """For t from 0 to 1, as 2 atanh(s); past sqrt(2), 1 + t is halved first."""
    halved = t > _FOLDED
    s = (t - 1 if halved else t) / (t + 3 if halved else t + 2)
    c, s2 = _ATANH, s * s
    s4 = s2 * s2
    even = c[0] + s4 * (c[2] + s4 * (c[4] + s4 * (c[6] + s4 * c[8])))
    odd = c[1] + s4 * (c[3] + s4 * (c[5] + s4 * (c[7] + s4 * c[9])))
    return s * (even + s2 * odd) + (math.log(2) if halved else 0.0)


@helper
def _tails(eta: Floats, tail: Floats, logs: Floats) -> None:
    for i in range(len(eta)):
        tail[i] = _exp(-abs(eta[i]))
    for i in range(len(eta)):
        logs[i] = _log1p(tail[i])


@kernel("f8[2] f8[1] f8[1] f8[2]! f8[1]!")
def logit_losses(eta: Floats, y: Floats, weights: Floats, slopes: Floats, loss: Floats) -> None:
    """Add up each model's loss, and set slopes = w (p - y). Empty `weights` are all ones."""
    n, models = eta.shape
    step, flat, out = max(_RUN // models, 1), eta.reshape(n * models), slopes.reshape(n * models)
    logs = np.empty(step * models)
    for start in range(0, n, step):
        linear = flat[start * models : (start + step) * models]
        slope, target, scale = out[start * models :], y[start:], weights[start:]
        _tails(linear, slope, logs)
        for i in range(len(linear)):
            slope[i] = (-slope[i] if linear[i] > 0 else slope[i]) / (1 + slope[i])
        if models == 1:
            total = 0.0
            for i in range(len(linear)):
                w, miss = scale[i] if len(weights) else 1.0, (linear[i] > 0) - target[i]
                total += w * (logs[i] + miss * linear[i])
                slope[i] = w * (miss + slope[i])
            loss[0] += total
            continue
        for i in range(len(linear) // models):
            w, first = scale[i] if len(weights) else 1.0, np.uint64(i * models)
            for m in range(np.uint64(models)):
                miss = (linear[first + m] > 0) - target[i]
                loss[m] += w * (logs[first + m] + miss * linear[first + m])
                slope[first + m] = w * (miss + slope[first + m])


@kernel("f8[2] f8[1] f8 f8[2]!")
def logit_deviances(eta: Floats, y: Floats, most: float, out: Floats) -> None:
    """Of each row and model, for y of 0 or 1, with eta kept within `most` of zero."""
    n, models = eta.shape
    step, flat = max(_RUN // models, 1), out.reshape(n * models)
    tail, logs = np.empty(step * models), np.empty(step * models)
    for start in range(0, n, step):
        for i in range(start, min(start + step, n)):
            for m in range(models):
                out[i, m] = min(max(eta[i, m] * (1 - 2 * y[i]), -most), most)
        against = flat[start * models : (start + step) * models]
        _tails(against, tail, logs)
        for i in range(len(against)):
            against[i] = 2 * (logs[i] + max(against[i], 0.0))


@kernel("f8[3] f8[1] f8[3]! f8[2]! f8[2]!")
def softmax_slopes(eta: Floats, y: Floats, slopes: Floats, totals: Floats, gaps: Floats) -> None:
    """For each row and model, the loss is log(total) + gap. The loops run over the models."""
    n, classes, models = eta.shape
    flat = slopes.reshape(n, classes * models)
    for i in range(n):
        top, total, row, chosen = gaps[i], totals[i], flat[i], int(y[i])
        for m in range(models):
            top[m], total[m] = eta[i, 0, m], 0.0
        for k in range(1, classes):
            for m in range(models):
                top[m] = max(top[m], eta[i, k, m])
        for k in range(classes):
            for m in range(models):
                slopes[i, k, m] = eta[i, k, m] - top[m]
        for m in range(models):
            top[m] = -slopes[i, chosen, m]
        for j in range(len(row)):
            row[j] = _exp(row[j])
        for k in range(classes):
            for m in range(models):
                total[m] += slopes[i, k, m]
        for k in range(classes):
            hit = 1.0 if k == chosen else 0.0
            for m in range(models):
                slopes[i, k, m] = slopes[i, k, m] / total[m] - hit

"""The exact conditional logistic likelihood, in time linear in a stratum's size.

Stratum `s` holds the rows `starts[s]:starts[s + 1]`. Given its m cases, a set of m rows is the set of cases
with probability proportional to exp(the sum of their eta). With one case or one control that is a softmax.

Otherwise it is conditional Poisson sampling: independent indicators with p = expit(eta - tilt), given that
they sum to m. The condition is a Fourier integral, which a few nodes t resolve to rounding once the tilt
makes m the mean. Each row is held as the chance s = min(p, 1 - p) that it flips from its likelier state,
signed by what a flip adds to the sum, so that probabilities near 1 lose no digits. With z = exp(+-it),

    phi(t) = exp(-it (m - rows with p > 1/2)) prod(1 - s + s z)        P(sum = m) = mean(phi)
    r(t) = s z / (1 - s + s z)        omega = phi / sum(phi)        P(flip | sum = m) = sum(omega r)
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import helper, kernel

Complexes = NDArray[np.complex128]

# |phi(t)| <= exp(-variance (1 - cos t)), so a node past this exponent adds under 1e-18.
_NEGLIGIBLE = 41.5
_TILT_STEPS = 200


@kernel("f8[2] f8[1] i8[1] f8[2]! f8[2]!")
def conditional_loss(eta: Floats, y: Floats, starts: Ints, loss: Floats, slope: Floats) -> None:
    """For each model, a row of `eta`, write the negative log-likelihood and its derivative by `eta`.

    A stratum's loss goes in its first row's place. A stratum with no case or no control gives zeros.
    """
    for model in range(len(eta)):
        scores, slopes = eta[model], slope[model]
        for stratum in range(len(starts) - 1):
            lo, hi = starts[stratum], starts[stratum + 1]
            cases = _count_cases(y, lo, hi)
            for i in range(lo, hi):
                loss[model, i] = slopes[i] = 0.0
            if cases == 0 or cases == hi - lo:
                continue
            if cases == 1 or cases == hi - lo - 1:
                loss[model, lo] = _softmax_loss(scores, y, lo, hi, 1.0 if cases == 1 else -1.0, slopes)
            else:
                loss[model, lo] = _fourier_loss(scores[lo:hi], y[lo:hi], cases, slopes[lo:hi])


@kernel("f8[1] f8[1] i8[1] f8[2] f8[2]!")
def conditional_curvature(eta: Floats, y: Floats, starts: Ints, x: Floats, out: Floats) -> None:
    """Write C x, with C the covariance of each stratum's case indicators: the Hessian is `x.T @ out`."""
    work = np.empty(len(eta))
    for stratum in range(len(starts) - 1):
        lo, hi = starts[stratum], starts[stratum + 1]
        cases = _count_cases(y, lo, hi)
        for i in range(lo, hi):
            for j in range(x.shape[1]):
                out[i, j] = 0.0
        if cases == 0 or cases == hi - lo:
            continue
        if cases == 1 or cases == hi - lo - 1:
            _softmax_curvature(eta, lo, hi, 1.0 if cases == 1 else -1.0, x, work, out)
        else:
            _fourier_curvature(eta[lo:hi], y[lo:hi], cases, x[lo:hi], work[lo:hi], out[lo:hi])


@helper
def _count_cases(y: Floats, lo: int, hi: int) -> int:
    cases = 0
    for i in range(lo, hi):
        cases += y[i] > 0.5
    return cases


@helper
def _softmax(eta: Floats, lo: int, hi: int, sign: float, p: Floats) -> tuple[int, float]:
    """Write softmax(sign * eta). Return the likeliest row and the odds against it."""
    top = lo
    for i in range(lo + 1, hi):
        if sign * eta[i] > sign * eta[top]:
            top = i
    odds = 0.0
    for i in range(lo, hi):
        if i != top:
            p[i] = math.exp(sign * (eta[i] - eta[top]))
            odds += p[i]
    p[top] = 1.0
    share = 1.0 / (1.0 + odds)
    for i in range(lo, hi):
        p[i] *= share
    return top, odds


@helper
def _softmax_loss(eta: Floats, y: Floats, lo: int, hi: int, sign: float, slope: Floats) -> float:
    """The loss of a stratum with one case (`sign` 1) or one control (`sign` -1)."""
    top, odds = _softmax(eta, lo, hi, sign, slope)
    single = lo
    for i in range(lo, hi):
        slope[i] *= sign
        if (y[i] > 0.5) == (sign > 0):
            single = i
    slope[single] = -odds * slope[top] if single == top else slope[single] - sign
    return math.log1p(odds) + abs(float(eta[top] - eta[single]))


@helper
def _softmax_curvature(eta: Floats, lo: int, hi: int, sign: float, x: Floats, p: Floats, out: Floats) -> None:
    """Add p (x - mean x), measuring from the likeliest row, whose own difference would otherwise cancel."""
    top, _ = _softmax(eta, lo, hi, sign, p)
    for i in range(lo, hi):
        if i != top:
            for j in range(x.shape[1]):
                out[top, j] -= p[i] * (x[i, j] - x[top, j])
    for i in range(lo, hi):
        if i != top:
            for j in range(x.shape[1]):
                out[i, j] = p[i] * (x[i, j] - x[top, j] + out[top, j])
    for j in range(x.shape[1]):
        out[top, j] *= p[top]


@helper
def _flips(eta: Floats, tilt: float, flips: Floats) -> tuple[int, float, float]:
    """Write the signed chances of a flip. Return the count of p > 1/2, the flips' sum and the variance."""
    likely, drift, variance = 0, 0.0, 0.0
    for i in range(len(eta)):
        # The floor keeps a sign where the chance would underflow.
        odds = math.exp(-abs(eta[i] - tilt)) + 1e-300
        s = odds / (1.0 + odds)
        likely += eta[i] > tilt
        flips[i] = -s if eta[i] > tilt else s
        drift += flips[i]
        variance += s * (1.0 - s)
    return likely, drift, variance


@helper
def _tilt(eta: Floats, y: Floats, cases: int, flips: Floats) -> tuple[float, int, float]:
    """Make the mean of the sum `cases`, by Newton's method in a bracket, and write the flips.

    Return the tilt, the net flips that reach `cases`, and the variance of the sum.
    """
    low = high = eta[0]
    lowest_case, highest_control = math.inf, -math.inf
    for i in range(len(eta)):
        low, high = min(low, eta[i]), max(high, eta[i])
        if y[i] > 0.5:
            lowest_case = min(lowest_case, eta[i])
        else:
            highest_control = max(highest_control, eta[i])
    low, high = low - math.log(len(eta)), high + math.log(len(eta))
    # Under separation this is the middle of the gap, where the flips are smallest.
    tilt = 0.5 * (lowest_case + highest_control)
    likely, drift, variance = _flips(eta, tilt, flips)
    for _ in range(_TILT_STEPS):
        excess = likely - cases + drift
        if not abs(excess) > 0.1:
            break
        low, high = (tilt, high) if excess > 0 else (low, tilt)
        step = excess / variance
        tilt = tilt + step if abs(step) < 0.5 * (high - low) else 0.5 * (low + high)
        likely, drift, variance = _flips(eta, tilt, flips)
    return tilt, cases - likely, variance


@helper
def _nodes(flips: Floats, cases: int, net: int, variance: float) -> tuple[Complexes, Complexes, float]:
    """Return exp(it) and omega at the nodes in [0, pi), which stand for their conjugates too, and mean(phi).

    N nodes confuse sums that differ by N: those are impossible or, by Bernstein's bound, rarer than 1e-17.
    An odd N avoids t = pi, where a factor can vanish.
    """
    count = max(cases, len(flips) - cases) + 1
    enough = 14.0 + math.sqrt(169.0 + 78.0 * variance)
    count = (int(enough) if enough < count else count) | 1
    step, used = 2.0 * math.pi / count, 1
    while 2 * used < count and variance * (1.0 - math.cos(used * step)) < _NEGLIGIBLE:
        used += 1
    z, omega = np.empty(used, np.complex128), np.empty(used, np.complex128)
    for k in range(used):
        z[k] = complex(math.cos(k * step), math.sin(k * step))
        angle = (net * k % count) * step
        omega[k] = complex(math.cos(angle), -math.sin(angle)) * (2.0 if k else 1.0)
    for i in range(len(flips)):
        for k in range(1, used):
            omega[k] *= complex(1.0 - abs(flips[i]) * (1.0 - z[k].real), flips[i] * z[k].imag)
    total = 0.0
    for k in range(used):
        total += omega[k].real
    for k in range(used):
        omega[k] *= 1.0 / total
    return z, omega, total / count


@helper
def _ratio(flip: float, z: complex) -> complex:
    """r(t), for z = exp(it)."""
    s = abs(flip)
    real, imag = 1.0 - s + s * z.real, flip * z.imag
    scale = 1.0 / (real * real + imag * imag)
    return complex(s * (s + (1.0 - s) * z.real) * scale, (1.0 - s) * imag * scale)


@helper
def _fourier_loss(eta: Floats, y: Floats, cases: int, slope: Floats) -> float:
    """log P(sum = m) - log P(y), both under the independent indicators."""
    tilt, net, variance = _tilt(eta, y, cases, slope)
    z, omega, chance = _nodes(slope, cases, net, variance)
    loss = math.log(chance)
    for i in range(len(eta)):
        flip, flipped = slope[i], 0.0
        for k in range(len(z)):
            flipped += (omega[k] * _ratio(flip, z[k])).real
        loss -= math.log1p(-abs(flip))
        slope[i] = -flipped if flip < 0 else flipped
        if (flip < 0) != (y[i] > 0.5):
            loss += abs(eta[i] - tilt)
            slope[i] += 1.0 if flip < 0 else -1.0
    return 0.0 if loss < 0 else loss


@helper
def _fourier_curvature(eta: Floats, y: Floats, cases: int, x: Floats, flips: Floats, out: Floats) -> None:
    """Add x sum(omega r (1 - r)) +- sum(omega r (u - mean u)), where u(t) sums +-r x over the rows."""
    _, net, variance = _tilt(eta, y, cases, flips)
    z, omega, _ = _nodes(flips, cases, net, variance)
    terms = x.shape[1]
    real, imag = np.zeros((len(z), terms)), np.zeros((len(z), terms))
    for i in range(len(eta)):
        for k in range(len(z)):
            r = _ratio(flips[i], z[k]) * math.copysign(1.0, flips[i])
            for j in range(terms):
                real[k, j] += r.real * x[i, j]
                imag[k, j] += r.imag * x[i, j]
    for j in range(terms):
        mean = 0.0
        for k in range(len(z)):
            mean += omega[k].real * real[k, j] - omega[k].imag * imag[k, j]
        for k in range(len(z)):
            real[k, j] -= mean
    for i in range(len(eta)):
        for k in range(len(z)):
            r = _ratio(flips[i], z[k])
            own, shared = (omega[k] * r * (1.0 - r)).real, omega[k] * r * math.copysign(1.0, flips[i])
            for j in range(terms):
                out[i, j] += own * x[i, j] + shared.real * real[k, j] - shared.imag * imag[k, j]

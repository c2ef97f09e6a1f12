"""Search for the sets A of terms with the largest gain c[A]' G[A, A]^-1 c[A], for a G of unit scale.

`system` is the symmetric matrix [[0, c'], [c, G]], so terms are numbered from 1. Eliminating a term from it
leaves the Schur complement, with minus the gain so far in its corner. Eliminating a term from the *inverse*
[[gain, b'], [b, H]], where H = G[A, A]^-1 and b = H c[A], drops that term from A.
"""

import math

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import helper, kernel

# No term of a set may have less of its variance left unexplained by the others.
ALIASED = 1e-10
# Gains this close, in proportion, are ties.
TIE = 1e-13
# A gain's rounding error, per unit of b'b. Discounting it keeps ties from going to ill-conditioned sets.
ROUNDING = 1e-15
# Past this variance inflation an inverse loses too many digits to be updated.
INFLATION = 1e8
# Singular nodes with fewer free terms are enumerated, which is quicker than bounding them.
_ENUMERATED = 12
# A pivot this small prompts a check of the whole set's independence.
_SUSPECT = 1e-5


@kernel("f8[2] i8 i8[1] f8[2]! f8[2]! f8[2]!")
def add_term(system: Floats, term: int, active: Ints, fits: Floats, inverse: Floats, left: Floats) -> bool:
    """Append `term` to the set `active`, unless that would leave a term aliased.

    `fits` is H times the set's rows of `system`. `left` holds the first row and the diagonal of the Schur
    complement, and a row of scratch.
    """
    size, width = len(active), len(system)
    if not left[1, term] > ALIASED:
        return False
    scale = 1.0 / left[1, term]
    for i in range(size):
        if (inverse[i, i] + fits[i, term] ** 2 * scale) * ALIASED > 1.0:
            return False
    for j in range(width):
        left[2, j] = system[term, j]
    for i in range(size):
        weight = fits[i, term]
        row = system[active[i]]
        for j in range(width):
            left[2, j] -= weight * row[j]
    for j in range(width):
        fits[size, j] = left[2, j] * scale
        left[0, j] -= left[2, 0] * fits[size, j]
        left[1, j] -= left[2, j] * fits[size, j]
    inverse[size, size] = scale
    for i in range(size):
        inverse[i, size] = inverse[size, i] = -fits[i, term] * scale
    for i in range(size):
        weight = fits[i, term]
        for j in range(size):
            inverse[i, j] -= weight * inverse[size, j]
        for j in range(width):
            fits[i, j] -= weight * fits[size, j]
    return True


@kernel("i8 i8 f8[2]! f8[2]! f8[2]!")
def drop_term(place: int, size: int, fits: Floats, inverse: Floats, left: Floats) -> None:
    """Undo `add_term` for the term at `place`. The last of the `size` terms takes that place."""
    scale = 1.0 / inverse[place, place]
    for j in range(fits.shape[1]):
        left[0, j] += fits[place, 0] * fits[place, j] * scale
        left[1, j] += fits[place, j] * fits[place, j] * scale
    for i in range(size):
        if i != place:
            weight = inverse[i, place] * scale
            for j in range(size):
                inverse[i, j] -= weight * inverse[place, j]
            for j in range(fits.shape[1]):
                fits[i, j] -= weight * fits[place, j]
    for j in range(fits.shape[1]):
        fits[place, j] = fits[size - 1, j]
    for j in range(size):
        inverse[place, j] = inverse[size - 1, j]
    for i in range(size):
        inverse[i, place] = inverse[i, size - 1]


@kernel("f8[2] f8[2] f8[2] f8[2]!")
def score_swaps(fits: Floats, inverse: Floats, left: Floats, changes: Floats) -> None:
    """Write the change in gain from giving place i to term j, or minus infinity where j would be aliased."""
    for i in range(len(changes)):
        scale = 1.0 / inverse[i, i]
        shift = fits[i, 0] * scale
        cost = fits[i, 0] * shift
        for j in range(changes.shape[1]):
            slope = left[0, j] + shift * fits[i, j]
            variance = left[1, j] + scale * fits[i, j] * fits[i, j]
            changes[i, j] = slope * slope / variance - cost if variance > ALIASED else -math.inf
        changes[i, 0] = -math.inf


@kernel("f8[2] i8 i8 f8[2]! i8[2]!")
def branch_and_bound(system: Floats, rank: int, budget: int, gains: Floats, masks: Ints) -> bool:
    """Improve the best sets of each size, and say whether the search ended within `budget`.

    Row k of `gains` and `masks` lists the best sets of k terms, best first, with bit j for term j. Sizes
    whose gains are infinite are not searched, and size 1 is left to the caller.

    As in Furnival and Wilson (1974), a node has chosen terms and free ones, and holds both the Schur
    complement, which values sets, and the inverse over all its terms, which bounds them. It branches on
    the free term that it can least spare: first with it, one level down, then without it, in place.
    """
    terms = len(system) - 1
    schur, inverse = np.empty((terms + 1, terms + 1, terms + 1)), np.empty((terms + 1, terms + 1, terms + 1))
    bits, work = np.empty((terms + 1, terms + 1), np.int64), np.empty((2, terms + 1))
    # By level: the count of free terms, the chosen set, a bit for each open size, and whether inverted.
    nodes = np.empty((terms + 1, 4), np.int64)
    for i in range(terms + 1):
        bits[0, i] = 1 << i
        for j in range(terms + 1):
            schur[0, i, j] = system[i, j]
    nodes[0, 0], nodes[0, 1], nodes[0, 2], nodes[0, 3] = terms, 0, -1, 0
    inverse[0, 0, 0] = math.inf
    level = int(np.int64(0))  # A literal 0 would compile each helper twice.
    while level >= 0 and budget > 0:
        free, chosen, sizes, inverted = nodes[level, 0], nodes[level, 1], nodes[level, 2], nodes[level, 3]
        budget -= free * free + 32
        pick = free
        if not inverted and (level + free <= rank or free >= _ENUMERATED):
            budget -= free**3
            pick = _invert(schur, inverse, level, free)
            inverted = np.int64(pick == 0)
        sizes = _open_sizes(inverse, level, free, sizes, gains)
        if inverted and sizes:
            sizes, pick = _close_sizes(inverse, level, free, sizes, gains, work)
        if sizes >> (level + 2) & 1:
            _offer_pairs(system, schur, bits, level, free, chosen, gains, masks)
        sizes = sizes >> (level + 3) << (level + 3)
        if not sizes:
            level -= 1
            continue
        bits[level, pick], bits[level, free] = bits[level, free], bits[level, pick]
        nodes[level, 0], nodes[level, 2], nodes[level, 3] = free - 1, sizes, inverted
        _swap(schur, level, pick, free)
        inverse[level + 1, 0, 0] = inverse[level, 0, 0]
        if inverted:
            _swap(inverse, level, pick, free)
            for i in range(free):
                for j in range(free):
                    inverse[level + 1, i, j] = inverse[level, i, j]
            _eliminate(inverse, level, level, free)
        pivot, chosen = schur[level, free, free], chosen | bits[level, free]
        if ALIASED < pivot < _SUSPECT:
            budget -= level**3
            pivot = pivot if _value(system, chosen)[0] > -math.inf else 0.0
        if pivot > ALIASED:
            _eliminate(schur, level, level + 1, free)
            for i in range(free):
                bits[level + 1, i] = bits[level, i]
            level += 1
            nodes[level, 0], nodes[level, 1], nodes[level, 2], nodes[level, 3] = (
                free - 1,
                chosen,
                sizes,
                inverted,
            )
    return level < 0


@helper
def _swap(stack: Floats, level: int, a: int, last: int) -> None:
    for j in range(last + 1):
        stack[level, a, j], stack[level, last, j] = stack[level, last, j], stack[level, a, j]
    for i in range(last + 1):
        stack[level, i, a], stack[level, i, last] = stack[level, i, last], stack[level, i, a]


@helper
def _eliminate(stack: Floats, source: int, target: int, last: int) -> None:
    scale = 1.0 / stack[source, last, last]
    for i in range(last):
        weight = stack[source, last, i] * scale
        for j in range(last):
            stack[target, i, j] = stack[source, i, j] - weight * stack[source, last, j]


@helper
def _invert(schur: Floats, inverse: Floats, level: int, free: int) -> int:
    """Sweep the free terms. Return 0, or a collinear term, in which case only the gain is of use."""
    h, collinear = inverse[level], 0
    for i in range(free + 1):
        for j in range(free + 1):
            h[i, j] = -schur[level, i, j]
    for k in range(1, free + 1):
        if -h[k, k] <= ALIASED:
            collinear = collinear if collinear else k
            continue
        scale = -1.0 / h[k, k]
        for i in range(free + 1):
            if i != k:
                weight = h[i, k] * scale
                for j in range(free + 1):
                    h[i, j] += weight * h[k, j]
                h[i, k] = -weight
        for j in range(free + 1):
            h[k, j] *= -scale
        h[k, k] = scale
    for k in range(1, free + 1):
        if not collinear and h[k, k] * schur[level, k, k] > INFLATION:
            collinear = k
    return collinear


@helper
def _open_sizes(inverse: Floats, level: int, free: int, sizes: int, gains: Floats) -> int:
    """Those of `sizes` that the gain of all the node's terms would improve."""
    ceiling, still = inverse[level, 0, 0] * (1.0 - TIE), 0
    for size in range(level + 2, min(level + free + 1, len(gains))):
        still |= (ceiling > gains[size, -1]) << size
    return sizes & still


@helper
def _close_sizes(
    inverse: Floats, level: int, free: int, sizes: int, gains: Floats, work: Floats
) -> tuple[int, int]:
    """Close the sizes that cost too much to reach. Return the rest, and the term dearest to drop.

    Dropping a set D costs b[D]' H[D, D]^-1 b[D]. That is at least the largest single cost b^2 / H in D, and
    by Cauchy-Schwarz at least their sum over 1 + r, where r bounds the positive part of a row's sum in the
    correlation matrix of sign(b) H sign(b).
    """
    pick, dearest = 1, -1.0
    for i in range(1, free + 1):
        b = inverse[level, 0, i]
        work[1, i] = math.copysign(1.0 / math.sqrt(inverse[level, i, i]), b)
        cost, j = (b * work[1, i]) ** 2, i
        if cost > dearest:
            pick, dearest = i, cost
        while j > 1 and work[0, j - 1] > cost:
            work[0, j] = work[0, j - 1]
            j -= 1
        work[0, j] = cost
    largest = widest = total = 0.0
    for i in range(1, free + 1):
        row = 0.0
        for j in range(1, free + 1):
            correlation = inverse[level, i, j] * work[1, i] * work[1, j] if i != j else 0.0
            largest = max(largest, correlation)
            row += max(correlation, 0.0)
        widest = max(widest, row)
    ceiling = inverse[level, 0, 0] * (1.0 - TIE)
    for dropped in range(1, free - 1):
        total += work[0, dropped]
        size = level + free - dropped
        if sizes >> size & 1:
            least = max(work[0, dropped], total / (1.0 + min(widest, (dropped - 1) * largest)))
            sizes ^= (ceiling - least <= gains[size, -1]) << size
    return sizes, pick


@helper
def _offer_pairs(
    system: Floats, schur: Floats, bits: Ints, level: int, free: int, chosen: int, gains: Floats, masks: Ints
) -> None:
    """Value the chosen terms with every two of the free ones."""
    for i in range(2, free + 1):
        if schur[level, i, i] <= ALIASED:
            continue
        scale = 1.0 / schur[level, i, i]
        gain = schur[level, 0, i] ** 2 * scale - schur[level, 0, 0]
        need = gains[level + 2, -1] * (1.0 + TIE) - gain
        for j in range(1, i):
            weight = schur[level, i, j] * scale
            slope = schur[level, 0, j] - weight * schur[level, 0, i]
            variance = schur[level, j, j] - weight * schur[level, i, j]
            if slope * slope > need * variance and variance > ALIASED:
                _offer(system, chosen | bits[level, i] | bits[level, j], gains[level + 2], masks[level + 2])


@helper
def _value(system: Floats, mask: int) -> tuple[float, float]:
    """A set's gain, found afresh, and its rounding error. The gain is minus infinity if a term is aliased."""
    terms, size, error = np.zeros(len(system), np.int64), int(np.int64(0)), 0.0
    for term in range(1, len(system)):
        if mask >> term & 1:
            size += 1
            terms[size] = term
    h = np.empty((1, size + 1, size + 1))
    for i in range(size + 1):
        for j in range(size + 1):
            h[0, i, j] = system[terms[i], terms[j]]
    _invert(h, h, int(np.int64(0)), size)
    for k in range(1, size + 1):
        if not 0.5 < h[0, k, k] <= 1.0 / ALIASED:
            return -math.inf, 0.0
        error += ROUNDING * h[0, 0, k] ** 2
    return h[0, 0, 0], error


@helper
def _offer(system: Floats, mask: int, gains: Floats, masks: Ints) -> None:
    for held in masks:
        if held == mask:
            return
    (gain, error), place = _value(system, mask), len(gains) - 1
    if gain - error <= gains[place]:
        return
    while place > 0 and gains[place - 1] < gain - error:
        gains[place], masks[place] = gains[place - 1], masks[place - 1]
        place -= 1
    gains[place], masks[place] = gain, mask

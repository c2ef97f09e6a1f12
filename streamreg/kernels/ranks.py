"""Weighted scores, sorted by a key and then by score: merging them, and comparing two sets."""

import numpy as np

from streamreg.arrays import Floats, Ints
from streamreg.kernels.jit import helper, kernel


@helper
def _thin(scores: Floats, weights: Floats, start: int, stop: int, capacity: int) -> int:
    """Replace runs of light points by their centroids, in place, and return the new `stop`."""
    if stop - start <= capacity:
        return stop
    most, i, kept = 1.5 * weights[start:stop].sum() / capacity, start, start
    while i < stop:
        first, weight, moment = scores[i], weights[i], 0.0
        i += 1
        while i < stop and weight + weights[i] <= most:
            weight += weights[i]
            moment += weights[i] * (scores[i] - first)
            i += 1
        scores[kept], weights[kept] = min(first + moment / weight, scores[i - 1]), weight
        kept += 1
    return kept


@kernel("u8[1] f8[1] f8[1] u8[1] f8[1] f8[1] i8 u8[1]! f8[1]! f8[1]!")
def merge_sorted(
    keys_a: Ints, scores_a: Floats, weights_a: Floats,
    keys_b: Ints, scores_b: Floats, weights_b: Floats,
    capacity: int, keys: Ints, scores: Floats, weights: Floats,
) -> int:  # fmt: skip
    """Merge, adding up ties and thinning each key to about `capacity` points. Returns the count."""
    a = b = n = start = 0
    while a < len(keys_a) or b < len(keys_b):
        if b == len(keys_b) or (
            a < len(keys_a)
            and (keys_a[a] < keys_b[b] or (keys_a[a] == keys_b[b] and scores_a[a] <= scores_b[b]))
        ):
            key, score, weight = keys_a[a], scores_a[a], weights_a[a]
            a += 1
        else:
            key, score, weight = keys_b[b], scores_b[b], weights_b[b]
            b += 1
        if n and key != keys[n - 1]:
            n = start = _thin(scores, weights, start, n, capacity)
        if n > start and score == scores[n - 1]:
            weights[n - 1] += weight
        else:
            keys[n], scores[n], weights[n] = key, score, weight
            n += 1
    return _thin(scores, weights, start, n, capacity)


@kernel("i8[2] f8[1] f8[1] i8[2] f8[1] f8[1] f8[2]!")
def compare(
    spans_a: Ints, scores_a: Floats, weights_a: Floats,
    spans_b: Ints, scores_b: Floats, weights_b: Floats, out: Floats,
) -> None:  # fmt: skip
    """For each pair of spans: P(a < b) + P(a = b) / 2, and the largest gap between the distributions."""
    for group in range(len(out)):
        (a, a_stop), (b, b_stop) = spans_a[group], spans_b[group]
        if a == a_stop or b == b_stop:
            out[group] = np.nan
            continue
        total_a, total_b = weights_a[a:a_stop].sum(), weights_b[b:b_stop].sum()
        below_a = below_b = pairs = gap = 0.0
        while a < a_stop or b < b_stop:
            takes_a = b == b_stop or (a < a_stop and scores_a[a] <= scores_b[b])
            takes_b = a == a_stop or (b < b_stop and scores_b[b] <= scores_a[a])
            takes_a = takes_a or not takes_b
            here_a, here_b = weights_a[a] if takes_a else 0.0, weights_b[b] if takes_b else 0.0
            pairs += here_b * (below_a + here_a / 2)
            below_a, below_b, a, b = below_a + here_a, below_b + here_b, a + takes_a, b + takes_b
            gap = max(gap, abs(below_a / total_a - below_b / total_b))
        out[group, 0], out[group, 1] = min(pairs / total_a / total_b, 1.0), min(gap, 1.0)

"""Best subset on a quadratic: a local search with swaps, then branch and bound from its answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamreg.arrays import Bools, Floats, Ints
from streamreg.errors import OptionError
from streamreg.kernels.subsets import (
    ALIASED,
    INFLATION,
    ROUNDING,
    TIE,
    add_term,
    branch_and_bound,
    drop_term,
    score_swaps,
)

# Branch and bound runs to its end on this many terms, forced and constant ones aside.
EXACT_TERMS = 30
# Beyond, and while a set fits the bits of an integer, it may update this many matrix entries.
BUDGET = 30_000_000
_MASK_TERMS = 60

# The local search goes this far past the largest size, to come back by another road.
_OVERSHOOT = 10
_ROUNDS = 4
_SWAPS = 100

Support = tuple[int, ...]
# By size: the best supports known and their gains, best first.
Leaders = list[dict[Support, float]]


@dataclass(frozen=True)
class Subsets:
    """By size: the best coefficients, their loss, whether proven best, and the best supports, best first."""

    coef: Floats
    loss: Floats
    exact: Bools
    candidates: tuple[tuple[Ints, ...], ...]


def best_subsets(
    gram: Floats, linear: Floats, sizes: Sequence[int] | Ints, *, forced: Bools | None = None, keep: int = 1
) -> Subsets:
    """Minimise `b' gram b / 2 - linear' b` with each of `sizes` non-zero coefficients, `forced` included.

    A support is a sorted array of column numbers and never holds an aliased column, even a forced one, so
    a size above the rank gives a smaller support. Each size has up to `keep` candidates.
    """
    spread = np.sqrt(np.maximum(np.diag(gram), 0.0))
    scale = np.divide(1.0, spread, out=np.zeros(len(gram)), where=spread > 0)
    system = np.zeros((len(gram) + 1, len(gram) + 1))
    system[0, 1:] = system[1:, 0] = linear * scale
    system[1:, 1:] = gram * scale * scale[:, None]
    fixed, free, reduced = _eliminate(system, [] if forced is None else np.flatnonzero(forced) + 1)
    if min(sizes, default=len(fixed)) < len(fixed):
        raise OptionError(
            f"Subset size {min(sizes)} is below the {len(fixed)} terms that every model must hold. "
            f"Use a size of at least {len(fixed)}."
        )
    supports, exact = _search(reduced, np.asarray(sizes, dtype=np.int64) - len(fixed), keep)
    candidates = tuple(
        tuple(np.sort(np.concatenate([fixed, free[list(support)]])) - 1 for support in best)
        for best in supports
    )
    coef, loss = np.zeros((len(sizes), len(gram))), np.zeros(len(sizes))
    for row, (best, *_) in enumerate(candidates):
        solution = _solve(system, best + 1)
        coef[row, best], loss[row] = solution * scale[best], -0.5 * system[0, best + 1] @ solution
    return Subsets(coef, loss, exact, candidates)


def _solve(system: Floats, terms: Ints) -> Floats:
    return np.asarray(np.linalg.solve(system[np.ix_(terms, terms)], system[0, terms]), dtype=np.float64)


def _eliminate(system: Floats, forced: Sequence[int] | Ints) -> tuple[Ints, Ints, Floats]:
    """Return the forced terms that are not aliased, and the rows and entries of what they leave."""
    walk = _Walk(system, len(forced))
    walk.move_to(tuple(forced))
    free = np.r_[0, 1 + np.flatnonzero(walk.left[1, 1:] > ALIASED)]
    reduced = system[np.ix_(free, free)]
    if walk.size:
        factor = np.linalg.cholesky(system[np.ix_(walk.active, walk.active)])
        explained = np.linalg.solve(factor, system[np.ix_(walk.active, free)])
        reduced -= explained.T @ explained
    reduced[0, 0] = 0.0
    return walk.active, free, reduced


def _search(system: Floats, sizes: Ints, keep: int) -> tuple[list[list[Support]], Bools]:
    """The best supports of each size, and whether they are proven so."""
    terms = len(system) - 1
    bounded = terms <= _MASK_TERMS
    top = terms if bounded else min(terms, int(sizes.max(initial=0)) + _OVERSHOOT)
    leaders = _LocalSearch(system, top, keep).run()
    rank = len(leaders) - 1
    sizes = np.minimum(sizes, rank)
    proven = bounded and _prove(system, leaders, sizes, keep)
    complete = (sizes == rank) & (rank < top or top == terms)
    return [list(leaders[size]) for size in sizes], proven | complete | (sizes <= 1)


def _prove(system: Floats, leaders: Leaders, sizes: Ints, keep: int) -> bool:
    """Improve `leaders` by branch and bound, and say whether it ran to its end."""
    terms = len(system) - 1
    gains, masks = np.full((len(leaders), keep), np.inf), np.zeros((len(leaders), keep), dtype=np.int64)
    for size in sizes:
        gains[size] = -np.inf
        for place, (support, gain) in enumerate(leaders[size].items()):
            gains[size, place], masks[size, place] = gain, sum(1 << term for term in support)
    budget = np.iinfo(np.int64).max if terms <= EXACT_TERMS else BUDGET
    ended = branch_and_bound(system, len(leaders) - 1, budget, gains, masks)
    for size in sizes:
        leaders[size] = {
            tuple(term for term in range(terms + 1) if mask >> term & 1): gain
            for gain, mask in zip(gains[size].tolist(), masks[size].tolist())
            if gain > -np.inf
        }
    return ended


class _Walk:
    """A set of terms that changes one term at a time, with what is needed to value every next change."""

    def __init__(self, system: Floats, capacity: int) -> None:
        self.system, self.size = system, 0
        self.places = np.zeros(capacity, dtype=np.int64)
        self.fits, self.inverse = np.empty((capacity, len(system))), np.empty((capacity, capacity))
        self.changes, self.left = np.empty_like(self.fits), np.empty((3, len(system)))
        self.rebuild(())

    @property
    def active(self) -> Ints:
        return self.places[: self.size]

    @property
    def support(self) -> Support:
        return tuple(sorted(self.active.tolist()))

    @property
    def gain(self) -> float:
        coef = self.fits[: self.size, 0]
        return -float(self.left[0, 0] + ROUNDING * coef @ coef)

    def rebuild(self, terms: Sequence[int]) -> None:
        """Start afresh, without the rounding that updates have gathered."""
        self.size, self.left[0], self.left[1] = 0, self.system[0], np.diag(self.system)
        for term in terms:
            self.add(term)

    def add(self, term: int) -> bool:
        """Add a term unless it is aliased."""
        if not add_term(self.system, term, self.active, self.fits, self.inverse, self.left):
            return False
        self.places[self.size] = term
        self.size += 1
        return True

    def drop(self, place: int) -> None:
        self.size -= 1
        self.places[place] = self.places[self.size]
        if self.inverse[place, place] ** 2 > INFLATION:
            self.rebuild(self.active.tolist())
        else:
            drop_term(place, self.size + 1, self.fits, self.inverse, self.left)

    def move_to(self, support: Support) -> None:
        for term in set(self.support).difference(support):
            for place in np.flatnonzero(self.active == term).tolist():
                self.drop(place)
        for term in sorted(set(support).difference(self.support)):
            self.add(term)

    def resize(self, size: int) -> None:
        """Drop the least useful terms, or add the most useful while any is not aliased."""
        while self.size > size:
            self.drop(int(np.argmin(self.fits[: self.size, 0] ** 2 / self.inverse.diagonal()[: self.size])))
        while self.size < size:
            terms = np.flatnonzero(self.left[1] > ALIASED)
            gains = self.left[0, terms] ** 2 / self.left[1, terms]
            if not any(map(self.add, terms[np.argsort(-gains, kind="stable")].tolist())):
                return

    def swaps(self) -> Floats:
        """The change in gain from giving each place to each other term."""
        changes = self.changes[: self.size]
        score_swaps(self.fits, self.inverse, self.left, changes)
        changes[np.arange(self.size), self.active] = -np.inf
        return changes

    def swap_best(self) -> bool:
        """Make the best swap, if it gains."""
        changes = self.swaps()
        place, term = divmod(int(changes.argmax()), len(self.system))
        if not changes[place, term] > TIE * self.gain:
            return False
        old = int(self.places[place])
        self.drop(place)
        if self.add(term):
            return True
        self.add(old)
        return False


class _LocalSearch:
    """Forward selection with best single swaps, then restarts from neighbouring sizes while they gain."""

    def __init__(self, system: Floats, top: int, keep: int) -> None:
        self.walk, self.top, self.keep = _Walk(system, top), top, keep
        self.leaders: Leaders = [{(): 0.0}]
        self.visited: set[Support] = set()
        self.restarts: set[tuple[Support, int]] = set()

    def run(self) -> Leaders:
        """The leaders up to size `top`, or to the rank if that is lower."""
        for size in range(1, self.top + 1):
            self._restart(size - 1, size)
            if len(self.leaders) <= size:
                break
        rank = len(self.leaders) - 1
        for size in range(rank - 1, 0, -1):
            self._settle(size)
        for _ in range(_ROUNDS):
            for size in range(2, rank + 1):
                self._restart(size - 1, size)
            for size in range(rank - 1, 0, -1):
                self._restart(size + 1, size)
        return self.leaders

    def _restart(self, source: int, size: int) -> None:
        best = next(iter(self.leaders[source]))
        if (best, size) not in self.restarts:
            self.restarts.add((best, size))
            self.walk.move_to(best)
            self._settle(size)

    def _settle(self, size: int) -> None:
        """Go to `size` and swap to a local optimum, unless the way joins one taken before."""
        walk = self.walk
        walk.resize(size)
        for _ in range(_SWAPS):
            support = walk.support
            if len(support) < size or support in self.visited:
                return
            self.visited.add(support)
            self._record(size)
            if not walk.swap_best():
                break
        if self.keep > 1 and walk.size == size:
            self._visit_neighbours(size)

    def _visit_neighbours(self, size: int) -> None:
        """Record the best sets one swap away."""
        changes, active = self.walk.swaps(), self.walk.active.tolist()
        best = np.argpartition(changes, -min(self.keep, changes.size), axis=None)[-self.keep :]
        gains = self.walk.gain + changes.ravel()[best]
        for index, gain in zip(best.tolist(), gains):
            known = list(self.leaders[size].values())
            if gain > (known[-1] if len(known) == self.keep else -np.inf):
                place, term = divmod(index, changes.shape[1])
                self.walk.move_to((*active[:place], term, *active[place + 1 :]))
                self._record(size)
        self.walk.move_to(tuple(active))

    def _record(self, size: int) -> None:
        if self.walk.size < size:
            return
        if size == len(self.leaders):
            self.leaders.append({})
        self.leaders[size][self.walk.support] = self.walk.gain
        ranked = sorted(self.leaders[size].items(), key=lambda item: -item[1])
        self.leaders[size] = dict(ranked[: self.keep])

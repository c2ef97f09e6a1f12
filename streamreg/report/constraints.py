"""From the text of a hypothesis to linear constraints on the coefficients. It is never run as Python."""

import difflib
import itertools
import re
from typing import NoReturn

import numpy as np

from streamreg import limits
from streamreg.arrays import Floats
from streamreg.design.layout import respelled
from streamreg.errors import FormulaError, LimitError
from streamreg.report.tables import first_free
from streamreg.result import Result

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.:])")
_QUOTED = re.compile(r"`((?:[^`]|``)*+)`")
_BOUNDARY = re.compile(r"[\s+\-*/=,)]|\Z")
_SPACE = re.compile(r"\s*")


def parse_hypothesis(result: Result, text: str) -> tuple[Floats, Floats]:
    """Independent rows over the flattened coefficients, and the values that they are held to."""
    if len(text) > limits.FORMULA_LENGTH:
        raise LimitError(f"A hypothesis may have {limits.FORMULA_LENGTH:,} characters. Shorten it.")
    quoted = _QUOTED.fullmatch(text.strip())
    name = quoted[1].replace("``", "`") if quoted else text.strip()
    if columns := result.layout.columns_of(name):
        return _all_zero(result, name, columns)
    with np.errstate(all="ignore"):
        constraints = np.array(_Parser(result, text).constraints())
    rows, values = constraints[:, :-1], -constraints[:, -1]
    if not np.isfinite(constraints).all():
        raise FormulaError(f"{text[:80]!r} holds a number that is not finite. Check its divisions.")
    if not rows.any(axis=1).all() or _rank(rows) < len(rows):
        raise FormulaError(
            f"The constraints in {text[:80]!r} repeat or contradict each other, or name no term. Drop one."
        )
    return rows, values


def _rank(rows: Floats) -> int:
    rows = rows[:, rows.any(axis=0)]
    rows = rows / np.abs(rows).max(axis=0)
    return int(np.linalg.matrix_rank(rows / np.abs(rows).max(axis=1, keepdims=True)))


def _all_zero(result: Result, name: str, columns: list[int]) -> tuple[Floats, Floats]:
    kept = [column for column in columns if not result.aliased[column]]
    if not kept:
        raise _aliased(name)
    starts = np.arange(first_free(result), result.coef.size, result.layout.size)
    places = np.add.outer(starts, kept).ravel()
    rows = np.zeros((len(places), result.coef.size))
    rows[np.arange(len(places)), places] = 1.0
    return rows, np.zeros(len(places))


def _aliased(name: str) -> FormulaError:
    return FormulaError(f"{name!r} is aliased, so it has no estimate to test. Leave it out.")


class _Parser:
    """A linear form is an array: a weight for each coefficient, then a constant.

    Term names may hold any character, so the longest known name is tried before any operator.
    """

    def __init__(self, result: Result, text: str) -> None:
        self.result, self.text, self.at = result, text, 0
        names = result.layout.names
        if len(result.coef) > 1:
            labels = result.outcome.classes[result.has_baseline :]
            names = [f"{label}:{name}" for label in labels for name in names]
        self.places = {name: place for place, name in enumerate(names, first_free(result))}
        self.lengths = sorted(set(map(len, names)), reverse=True)

    def constraints(self) -> list[Floats]:
        found: list[Floats] = []
        while not found or self._accept(","):
            sides = [self._sum(0)]
            while self._accept("==", "="):
                sides.append(self._sum(0))
            found += [side - sides[-1] for side in sides[:-1]] or sides
            if len(found) > len(self.places):
                self._fail("there are more constraints than terms")
        if self._rest():
            self._fail("expected +, -, *, /, = or a comma")
        return found

    def _sum(self, depth: int) -> Floats:
        total = self._product(depth)
        while sign := self._accept("+", "-"):
            total += self._product(depth) * (1 if sign == "+" else -1)
        return total

    def _product(self, depth: int) -> Floats:
        left = self._operand(depth)
        while operator := self._accept("*", "/"):
            right = self._operand(depth)
            if right[:-1].any() and (operator == "/" or left[:-1].any()):
                self._fail("constraints are linear, so multiply and divide terms by numbers only")
            if right[:-1].any():
                left, right = right, left
            left = left * right[-1] if operator == "*" else left / right[-1]
        return left

    def _operand(self, depth: int) -> Floats:
        if depth > limits.FORMULA_DEPTH:
            self._fail("it is nested too deeply")
        form = np.zeros(self.result.coef.size + 1)
        if number := self._match(_NUMBER):
            form[-1] = float(number[0])
        elif (name := self._name()) is not None:
            if self.result.aliased[self.places[name] % self.result.layout.size]:
                raise _aliased(name)
            form[self.places[name]] = 1.0
        elif sign := self._accept("+", "-"):
            form = self._operand(depth + 1) * (1 if sign == "+" else -1)
        elif self._accept("("):
            form = self._sum(depth + 1)
            if not self._accept(")"):
                self._fail("expected )")
        else:
            self._unknown(_BOUNDARY.split(self._rest(), maxsplit=1)[0])
        return form

    def _name(self) -> str | None:
        if quoted := self._match(_QUOTED):
            written = quoted[1].replace("``", "`")
            if (name := respelled(written, self.places)) is None:
                self.at = quoted.start()
                self._unknown(written)
            return name
        texts = (self.text[self.at : self.at + length] for length in self.lengths)
        whole = [text for text in texts if _BOUNDARY.match(self.text, self.at + len(text))]
        exact = (text for text in whole if text in self.places)
        reordered = filter(None, (respelled(text, self.places) for text in whole))
        name = next(itertools.chain(exact, reordered), None)
        self.at += len(name or "")
        return name

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self._rest()
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def _accept(self, *symbols: str) -> str | None:
        symbol = next((symbol for symbol in symbols if self._rest().startswith(symbol)), None)
        self.at += len(symbol or "")
        return symbol

    def _rest(self) -> str:
        """The next few characters, once spaces are skipped."""
        spaces = _SPACE.match(self.text, self.at)
        self.at = spaces.end() if spaces else self.at
        return self.text[self.at : self.at + 60]

    def _unknown(self, word: str) -> NoReturn:
        if len(self.result.coef) == 1 and self.result.layout.columns_of(word):
            self._fail(f"{word!r} stands for all its terms, so test it by itself, or name each term")
        near = difflib.get_close_matches(word, self.places, 3, 0.5) or list(self.places)[:3]
        self._fail(f"expected a number or a term of the model, such as {', '.join(map(repr, near))}")

    def _fail(self, problem: str) -> NoReturn:
        place = f"at {self._rest()[:30]!r}" if self._rest() else "at its end"
        raise FormulaError(f"Cannot read the hypothesis {self.text[:80]!r} {place}: {problem}.")

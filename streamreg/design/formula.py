"""Wilkinson notation: from text to an ordered list of terms."""

import functools
import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from streamreg import limits
from streamreg.data.base import Kind
from streamreg.data.columns import suggest
from streamreg.design.syntax import Literal, Node, Parser, column
from streamreg.errors import FormulaError, LimitError


@dataclass(frozen=True)
class Variable:
    """One quantity that a formula computes from the columns: a number, or a factor with levels."""

    name: str = field(compare=False)
    node: Node
    factor: bool = False
    ref: Literal | None = None
    min_count: float = 0
    missing: bool = False  # Null is a level.
    bins: int = 0
    edges: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Term:
    """A product of variables."""

    variables: tuple[Variable, ...]
    # For each factor, whether its reference level has a column too.
    full: tuple[bool, ...] = ()
    # For each number, what is subtracted from it before multiplying, so that the product keeps its digits.
    shifts: tuple[float, ...] = ()

    @cached_property
    def factors(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.factor)

    @cached_property
    def numbers(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if not variable.factor)

    @cached_property
    def key(self) -> frozenset[Variable]:
        return frozenset(self.variables)

    @cached_property
    def name(self) -> str:
        return ":".join(variable.name for variable in self.variables)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for variable in self.variables for name in variable.node.columns))


@dataclass(frozen=True)
class Formula:
    text: str
    target: Variable
    terms: tuple[Term, ...]
    intercept: bool
    dotted: tuple[str, ...]  # Text columns that only `.` brought in.
    skipped: tuple[str, ...]  # Columns that `.` could not use.
    categorical: tuple[str, ...] = ()  # Columns of numbers that came as dictionaries, and so have levels.


def plain(name: str, factor: bool = False) -> Variable:
    """The variable that is just this column."""
    return Variable("`Intercept`" if name == "Intercept" else name, column(name), factor=factor)


def parse_formula(
    text: str,
    kinds: Mapping[str, Kind],
    reserved: Iterable[str] = (),
    unusable: Iterable[str] = (),
    categorical: Iterable[str] = (),
) -> Formula:
    """`.` stands for the columns of `kinds` but the target's and the `reserved`, and skips the `unusable`."""
    return _FormulaParser(text, kinds, set(reserved), set(unusable), set(categorical)).formula()


def parse_variable(text: str, kinds: Mapping[str, Kind]) -> Variable:
    """A column's name, or else an expression."""
    if isinstance(text, str) and text in kinds:
        return plain(text)
    parser = Parser(text)
    node = parser.expression()
    parser.finish()
    return Variable(text, node)


_Terms = dict[frozenset[Variable], tuple[Variable, ...]]
_ONE: frozenset[Variable] = frozenset()


class _FormulaParser(Parser):
    def __init__(
        self, text: str, kinds: Mapping[str, Kind], reserved: set[str], unusable: set[str], coded: set[str]
    ) -> None:
        super().__init__(text)
        self.kinds, self.reserved = kinds, reserved
        self.categorical = {name for name in coded if kinds.get(name) == "number"}
        self.levelled = self.categorical | {name for name, kind in kinds.items() if kind == "text"}
        self.unusable = unusable | {name for name, kind in kinds.items() if kind in ("temporal", "nested")}
        self.named: set[str] = set()
        self.spellings: dict[Variable, Variable] = {}
        self.dot: _Terms | None = None
        self.work = 0

    def formula(self) -> Formula:
        target = self._target()
        self.reserved |= set(target.node.columns)
        terms = self._recoded(self._sum_of_terms({_ONE: ()}))
        self.finish()
        intercept = terms.pop(_ONE, None) is not None
        if frozenset([target]) in terms:
            raise FormulaError(
                f"The target {target.name!r} is on both sides of the formula. Remove it from the right."
            )
        if not terms and not intercept:
            raise FormulaError(f"{self.text[:80]!r} has no terms. Add one, or keep the intercept.")
        unnamed = [] if self.dot is None else [c for c in self.kinds if c not in self.named | self.reserved]
        return Formula(
            self.text,
            replace(target, factor=False),
            tuple(Term(variables) for variables in sorted(terms.values(), key=len)),
            intercept,
            dotted=tuple(name for name in unnamed if name in self.levelled),
            skipped=tuple(name for name in unnamed if name in self.unusable),
            categorical=tuple(sorted(self.categorical)),
        )

    def _target(self) -> Variable:
        """The left side, with its "~"."""
        if self.token.text == "~" or all(token.text != "~" for token in self.tokens):
            raise FormulaError(f'{self.text[:80]!r} needs a target and a "~", as in "y ~ x".')
        target = self._variable()
        if target.bins or target.edges or target.min_count or target.missing or target.ref is not None:
            raise FormulaError(
                f"The target {target.name!r} cannot be binned or recoded. Use I(...) or `event`."
            )
        if not self.accept("~"):
            self.finish()
        return target

    def _recoded(self, terms: _Terms) -> _Terms:
        """Where a column that `.` brings in is also written as C(column, ...), that is its coding."""
        if self.dot is None:
            return terms
        codings = {
            bare: variable
            for variable in self.spellings
            if variable.factor and not variable.bins and not variable.edges and frozenset([variable]) in terms
            if (bare := Variable(variable.name, variable.node, factor=True)) not in self.spellings
        }
        changed = (tuple(dict.fromkeys(codings.get(v, v) for v in term)) for term in terms.values())
        return {frozenset(term): term for term in changed} if codings else terms

    def _sum_of_terms(self, terms: _Terms) -> _Terms:
        sign = self.accept("+", "-") or "+"
        while True:
            if self.accept("0"):
                operand: _Terms = {_ONE: ()}
                sign = "+" if sign == "-" else "-"
            else:
                operand = {_ONE: ()} if self.accept("1") else self._crossing()
            if self.depth and sign == "-" and _ONE in operand:
                self.fail("remove the intercept outside the parentheses")
            self._spend(len(operand))
            for key, variables in operand.items():
                if sign == "+":
                    terms.setdefault(key, variables)
                else:
                    terms.pop(key, None)
            if len(terms) > limits.TERMS + 1:
                raise _too_many_terms()
            if not (sign := self.accept("+", "-") or ""):
                return terms

    def _crossing(self) -> _Terms:
        terms = self._interaction()
        while self.accept("*"):
            terms = self._crossed(terms, self._interaction())
        return terms

    def _interaction(self) -> _Terms:
        terms = self._group()
        while self.accept(":"):
            terms = self._product(terms, self._group())
        return terms

    def _group(self) -> _Terms:
        if self.accept("."):
            if self.dot is None:
                left_out = self.reserved | self.unusable
                found = (plain(name, name in self.levelled) for name in self.kinds if name not in left_out)
                self.dot = {frozenset([variable]): (variable,) for variable in found}
            return self._power(self.dot)
        if self.accept("("):
            terms = self.nested(lambda: self._sum_of_terms({}))
            self.expect(")")
            return self._power(terms)
        variable = self._variable()
        return {frozenset([variable]): (variable,)}

    def _power(self, terms: _Terms) -> _Terms:
        """(a + b + c)^2 is the terms and their interactions in pairs."""
        if not self.accept("^", "**"):
            return terms
        degree = self.literal()
        if not isinstance(degree, int) or not 1 <= degree <= limits.FORMULA_DEGREE or len(terms) < 2:
            self.fail("(a + b + c)^2 adds interactions; for the power of a number, write I(x^2)")
        return functools.reduce(self._crossed, [terms] * degree)

    def _crossed(self, left: _Terms, right: _Terms) -> _Terms:
        terms = dict(left)
        for key, variables in itertools.chain(right.items(), self._product(left, right).items()):
            terms.setdefault(key, variables)
        return terms

    def _product(self, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(left) * len(right))
        terms: _Terms = {}
        for (a, first), (b, second) in itertools.product(left.items(), right.items()):
            if len(a | b) > limits.FORMULA_DEGREE:
                raise LimitError(f"An interaction may join {limits.FORMULA_DEGREE} variables. Simplify it.")
            terms.setdefault(a | b, first + tuple(variable for variable in second if variable not in a))
        return terms

    def _spend(self, work: int) -> None:
        self.work += work
        if self.work > 20 * limits.TERMS:
            raise _too_many_terms()

    def _variable(self) -> Variable:
        variable = self._factor() if self.calls("C", "bin") else self._named(self.at, self.reference())
        self.named.update(variable.node.columns)
        return self.spellings.setdefault(variable, variable)

    def _named(self, start: int, node: Node) -> Variable:
        if node.op != "column":
            return Variable(self.since(start), node)
        name = node.columns[0]
        if name not in self.kinds:
            raise unknown_column(name, self.kinds)
        return plain(name, name in self.levelled)

    def _factor(self) -> Variable:
        binned = self.token.text == "bin"
        self.at += 2
        variable = replace(self._named(self.at, self.expression()), factor=True)
        if binned:
            if not self.accept(","):
                self.fail("bin() needs a count or edges too, as in bin(age, 5) or bin(age, [30, 60])")
            variable = self._bins(variable)
        while not binned and self.accept(","):
            variable = self._coding(variable)
        self.expect(")")
        return variable

    def _bins(self, variable: Variable) -> Variable:
        if self.token.kind == "number":
            count = self.literal()
            if not isinstance(count, int) or not 2 <= count <= limits.BINS:
                self.fail(f"the number of bins is a whole number from 2 to {limits.BINS:,}")
            return replace(variable, bins=count, missing=True)
        listed = self.literals()
        edges = tuple(float(edge) for edge in listed if not isinstance(edge, str))
        if list(listed) != sorted(set(edges)) or len(edges) >= limits.BINS:
            self.fail(f"bin edges are increasing numbers, fewer than {limits.BINS:,}")
        return replace(variable, edges=edges, missing=True)

    def _coding(self, variable: Variable) -> Variable:
        if not (option := self.accept("ref", "min_count", "missing")):
            self.fail("C() takes ref, min_count and missing")
        self.expect("=")
        value = self.literal()
        if option == "ref":
            return replace(variable, ref=value)
        if option == "missing" and isinstance(value, bool):
            return replace(variable, missing=value)
        if option == "min_count" and not isinstance(value, str) and value >= 0:
            return replace(variable, min_count=value)
        self.fail("`missing` is True or False, and `min_count` a number of rows")


def unknown_column(name: str, known: Collection[str]) -> FormulaError:
    return FormulaError(f"The data has no column {name!r}. {column_hint(name, known)}")


def column_hint(name: str, known: Collection[str]) -> str:
    """A name that differs only in case is the likeliest to be meant."""
    recased = [other for other in known if other.lower() == name.lower()]
    return f"Did you mean {recased[0]!r}?" if recased else suggest(name[:100], list(known)[:2000])


def _too_many_terms() -> LimitError:
    return LimitError(
        f"The formula expands to more than {limits.TERMS:,} terms. Use fewer interactions or columns."
    )

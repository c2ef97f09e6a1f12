"""Tokens and arithmetic expressions. Nothing here, or anywhere, runs a formula as Python."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, NoReturn, TypeVar

from streamreg import limits
from streamreg.errors import FormulaError, LimitError

T = TypeVar("T")

FUNCTIONS = ("log", "log1p", "exp", "sqrt", "abs", "days", "I")
COMPARISONS = ("==", "!=", "<=", ">=", "<", ">")
_TRUTH = {"True": True, "TRUE": True, "true": True, "False": False, "FALSE": False, "false": False}
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.]))
      | (?P<name>[^\W0-9][\w.]*)
      | (?P<quoted>`(?:[^`]|``)*+`)
      | (?P<string>"[^"]*"|'[^']*')
      | (?P<symbol>\*\*|==|!=|<=|>=|%in%|[-+*/^%<>&|!~:.,=()\[\]])
      | (?P<space>\s+)
      | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_HINTS = {
    "and": "write & for `and`",
    "or": "write | for `or`",
    "/": "write I(a / b) for a ratio, or a + a:b for b nested in a",
}
# For the functions that users of R and statsmodels will try.
_INSTEAD = {
    **{name: f"write {name}(x)" for name in FUNCTIONS},
    **dict.fromkeys(("factor", "as.factor", "relevel"), "write C(x), or C(x, ref=...)"),
    **dict.fromkeys(("C", "bin"), "it is a term of its own, so it cannot be inside an expression"),
    "cut": "write bin(x, 4) or bin(x, [10, 20])",
    "poly": "write x + I(x^2)",
    "offset": "use the `offset` option",
    "strata": "use the `strata` option",
}

Literal = str | float | int | bool


@dataclass(frozen=True)
class Node:
    """An operation on other nodes. A "column" or "literal" has a value instead; "in" has its list too."""

    op: str
    arguments: tuple["Node", ...] = ()
    values: tuple[Literal, ...] = ()

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.arguments))

    @property
    def columns(self) -> tuple[str, ...]:
        if self.op == "column":
            return (str(self.values[0]),)
        return tuple(dict.fromkeys(str(node.values[0]) for node in self.walk() if node.op == "column"))


def column(name: str) -> Node:
    return Node("column", values=(name,))


class Token(NamedTuple):
    kind: str
    text: str
    start: int


class Parser:
    """A cursor over tokens, with the grammar of expressions. Precedence is R's."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise FormulaError(f'A formula is text, such as "y ~ x"; got {type(text).__name__}.')
        if len(text) > limits.FORMULA_LENGTH:
            raise LimitError(
                f"A formula may have {limits.FORMULA_LENGTH:,} characters. Use `.` to shorten it."
            )
        found = (Token(m.lastgroup or "", m.group(), m.start()) for m in _TOKEN.finditer(text))
        self.tokens = [*(token for token in found if token.kind != "space"), Token("end", "", len(text))]
        self.text, self.at, self.depth = text, 0, 0

    @property
    def token(self) -> Token:
        return self.tokens[self.at]

    def fail(self, problem: str) -> NoReturn:
        start = self.token.start
        place = f"at {self.text[start : start + 30]!r}" if self.token.text else "at its end"
        shown = self.text if len(self.text) < 80 else self.text[:77] + "..."
        raise FormulaError(f"Cannot read {shown!r} {place}: {problem}.")

    def accept(self, *texts: str) -> str | None:
        text = self.token.text
        if text not in texts:
            return None
        self.at += 1
        return text

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self.fail(_HINTS.get(self.token.text, f"expected {text!r}"))

    def finish(self) -> None:
        if self.token.kind != "end":
            usual = "put arithmetic inside I(...), and unusual column names inside backticks"
            self.fail(_HINTS.get(self.token.text, usual))

    def since(self, at: int) -> str:
        """The text from token `at` up to the cursor, as written."""
        return self.text[self.tokens[at].start : self.token.start].strip()

    def calls(self, *names: str) -> bool:
        """Whether the cursor is at a call: of one of these functions, if any are given."""
        token = self.token
        return (
            token.kind == "name"
            and self.tokens[self.at + 1].text == "("
            and token.text in (names or [token.text])
        )

    def nested(self, rule: Callable[[], T]) -> T:
        self.depth += 1
        if self.depth > limits.FORMULA_DEPTH:
            raise LimitError(f"A formula may nest {limits.FORMULA_DEPTH} deep. Simplify it.")
        parsed = rule()
        self.depth -= 1
        return parsed

    def literal(self) -> Literal:
        sign = -1 if self.accept("-") else 1
        kind, text, _ = self.token
        value: Literal
        if kind == "number" and float(text) < float("inf"):
            value = sign * (int(text) if text.isdigit() and len(text) < 20 else float(text))
        elif kind == "string" and sign == 1:
            value = text[1:-1]
        elif text in _TRUTH and sign == 1:
            value = _TRUTH[text]
        else:
            self.fail("expected a number or a quoted string")
        self.at += 1
        return value

    def literals(self) -> tuple[Literal, ...]:
        if self.calls("c"):
            self.at += 1
        opening = self.accept("[", "(") or self.fail("expected a list, such as [1, 2]")
        closing, values = "]" if opening == "[" else ")", [self.literal()]
        while self.accept(",") and self.token.text != closing:
            values.append(self.literal())
        self.expect(closing)
        return tuple(values)

    def expression(self) -> Node:
        return self.nested(lambda: self._chain(("|",), lambda: self._chain(("&",), self._comparison)))

    def _chain(self, symbols: tuple[str, ...], operand: Callable[[], Node]) -> Node:
        """Operands joined from the left. One flat node, so that a long sum is not a deep tree."""
        operands, joints = [operand()], []
        while symbol := self.accept(*symbols):
            joints.append(symbol)
            operands.append(operand())
        return Node("chain", tuple(operands), tuple(joints)) if joints else operands[0]

    def _comparison(self) -> Node:
        if self.accept("!", "~"):
            return Node("not", (self.nested(self._comparison),))
        left = self._sum()
        if symbol := self.accept(*COMPARISONS):
            return Node(symbol, (left, self._sum()))
        if self.accept("not"):
            self.expect("in")
            return Node("not", (Node("in", (left,), self.literals()),))
        return Node("in", (left,), self.literals()) if self.accept("in", "%in%") else left

    def _sum(self) -> Node:
        return self._chain(("+", "-"), lambda: self._chain(("*", "/", "%"), self._signed))

    def _signed(self) -> Node:
        if symbol := self.accept("-", "+"):
            operand = self.nested(self._signed)
            return Node("negative", (operand,)) if symbol == "-" else operand
        base = self._atom()
        return Node("**", (base, self.nested(self._signed))) if self.accept("**", "^") else base

    def _atom(self) -> Node:
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self.token.kind in ("number", "string") or self.token.text in _TRUTH:
            return Node("literal", values=(self.literal(),))
        return self.reference()

    def reference(self) -> Node:
        """A column, or a function of an expression."""
        kind, text, _ = self.token
        if self.calls():
            if text not in FUNCTIONS:
                hint = _INSTEAD.get(text.removeprefix("np."), f"use {', '.join(FUNCTIONS)}, C or bin")
                self.fail(f"{text}() is not available here; {hint}")
            self.at += 1
            argument = self._atom()
            return Node(text, (argument,))
        if kind not in ("name", "quoted"):
            self.fail("expected a column (unusual names go inside backticks)")
        self.at += 1
        return column(text[1:-1].replace("``", "`") if kind == "quoted" else text)

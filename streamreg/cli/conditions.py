"""From the text of `--where` to the library's filters."""

import re
from datetime import date, datetime
from typing import Any

from streamreg.design.syntax import COMPARISONS, Parser

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d[\d:.]*(Z|[+-]\d\d:\d\d)?)?")


def parse_conditions(text: str) -> list[tuple[str, str, Any]]:
    """Comparisons of a column with a value, joined by `and` or `&`."""
    parser = Parser(text)
    conditions = [_condition(parser)]
    while parser.accept("and", "&"):
        conditions.append(_condition(parser))
    if parser.token.kind != "end":
        parser.fail("join conditions with `and`; for alternatives use `in [...]`")
    return conditions


def _condition(parser: Parser) -> tuple[str, str, Any]:
    if parser.calls():
        parser.fail("expected a plain column")
    column = parser.reference().columns[0]
    if operator := parser.accept(*COMPARISONS, "="):
        return column, operator, _value(parser)
    operator = "not in" if parser.accept("not") else "in"
    if not parser.accept("in"):
        parser.fail(f"expected one of {' '.join(COMPARISONS)}, `in` or `not in`")
    return column, operator, list(parser.literals())


def _value(parser: Parser) -> Any:
    moment = _MOMENT.match(parser.text, parser.token.start)
    if moment is None:
        return parser.literal()
    try:
        value = (datetime if moment["time"] else date).fromisoformat(moment[0])
    except ValueError as error:
        parser.fail(str(error))
    while parser.token.start < moment.end():
        parser.at += 1
    return value

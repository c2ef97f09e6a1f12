"""A fitted model."""

from streamreg.result import Result


class Model:
    def __init__(self, result: Result) -> None:
        self._result = result

"""Everything that a user can cause is one of these errors."""

import warnings
from pathlib import Path
from typing import Any


class StreamregError(Exception):
    """Base class. The message names the cause and the remedy."""


class FormulaError(StreamregError, ValueError):
    """A formula, an expression or a hypothesis cannot be understood."""


class OptionError(StreamregError, ValueError):
    """An option has a wrong value, or does not go with the others."""


class NotApplicableError(OptionError, AttributeError):
    """This kind of model has no such member."""


class DataError(StreamregError, ValueError):
    """The data cannot be read, or does not suit the model."""


class LimitError(StreamregError):
    """The job is past a stated limit of size or memory."""


class ModelFileError(StreamregError):
    """A model file cannot be read or written."""


class ClusterError(StreamregError):
    """The cluster cannot run the job."""


class ConvergenceError(StreamregError):
    """The fit has no finite answer, or did not reach its tolerance. `model` is the last iterate."""

    model: Any = None


class StreamregWarning(UserWarning):
    """The result is right, but may not be what was meant."""


def warn(message: str) -> None:
    """Issue a `StreamregWarning` that points at the caller's own line."""
    import inspect

    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, StreamregWarning, stacklevel=level)

"""The flags that say how to reach data, and what they become."""

import json
import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from streamreg.errors import ClusterError

F = TypeVar("F", bound=Callable[..., Any])

CONNECT_SECONDS = 4


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _storage_options(context: click.Context, flag: click.Parameter, pairs: Sequence[str]) -> Any:
    if not all(pair.find("=") > 0 for pair in pairs):
        raise click.BadParameter("write KEY=VALUE.")  # What was written may be a secret.
    return {key: _decoded(value) for key, _, value in (pair.partition("=") for pair in pairs)} or None


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _filter(context: click.Context, flag: click.Parameter, texts: Sequence[str]) -> Any:
    if not texts:
        return None
    from streamreg.cli.conditions import parse_conditions

    return [condition for text in texts for condition in parse_conditions(text)]


json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for programs.")
storage_flag = click.option(
    "--storage-option", "storage_options", metavar="KEY=VALUE", multiple=True, callback=_storage_options,
    help="For URLs, as in pandas and Dask. A value that is JSON, such as true, is decoded. Repeatable.",
)  # fmt: skip
where_flag = click.option(
    "--where", metavar="CONDITION", multiple=True, callback=_filter,
    help="""Use only some rows, as in "year >= 2020" or "origin in ['JFK', 'LGA']". Repeatable.""",
)  # fmt: skip
running_flags = together(
    storage_flag,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler, not on local threads."),
    click.option(
        "--progress/--no-progress", default=None, help="Show a progress bar. [default: on a terminal]"
    ),
)
reading_flags = together(where_flag, running_flags)
model_argument = click.argument("model")
data_argument = click.argument("data", nargs=-1, required=True)


def source(data: Sequence[str]) -> Any:
    return data[0] if len(data) == 1 else list(data)


def connected(scheduler: str | None, **access: Any) -> dict[str, Any]:
    """The library's keywords for these flags. A client lasts as long as the command."""
    if scheduler is None:
        return access
    return access | {"client": click.get_current_context().with_resource(_client(scheduler))}


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ClusterError("--scheduler needs dask.distributed: pip install distributed.") from None
    if not address.strip():
        raise click.UsageError("--scheduler is empty. Give an address, such as tcp://HOST:8786.")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        return Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        from streamreg.data.filesystem import redact

        message = (
            f"Cannot reach a Dask scheduler at {address} ({error}). Check the address, and that it runs."
        )
        raise ClusterError(redact(message)) from None


def refuse(flags: dict[str, Any], needs: str) -> None:
    """Raise if any of these flags was given: a flag is never ignored."""
    for name, value in flags.items():
        if value is not None and value != ():
            raise click.UsageError(f"--{name.replace('_', '-')} applies only with {needs}.")

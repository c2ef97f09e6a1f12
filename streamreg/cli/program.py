"""The top-level command: it turns whatever a user can cause into a line on stderr and an exit code."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from streamreg.cli.remedies import as_flags
from streamreg.errors import StreamregError
from streamreg.report.page import printable
from streamreg.version import __version__

INTERRUPTED = 130

_HELP = """Exact regression, GLMs and cross-validated lasso on Parquet data larger than memory.

\b
  streamreg demo
  streamreg fit "delay ~ ." flights/ --penalty lasso -o delay.srm
  streamreg update delay.srm flights/
  streamreg predict delay.srm next_week/ -o scores/ --keep flight_id
"""


class Program(click.Group):
    def __init__(self, commands: Sequence[click.Command]) -> None:
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
        settings["token_normalize_func"] = _plain
        super().__init__("streamreg", commands, help=_HELP, context_settings=settings)
        click.version_option(__version__, prog_name="streamreg")(self)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *arguments: Any, **options: Any) -> NoReturn:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A name may hold what the terminal cannot encode.
            sys.stdout.reconfigure(errors="backslashreplace")
        options["standalone_mode"] = False
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                sys.exit(super().main(*arguments, **options) or 0)
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.UsageError as error:
            hint = "" if error.ctx is None else f"\nSee '{error.ctx.command_path} --help'."
            _fail(f"Error: {_line(error.format_message())}{hint}", error.exit_code)
        except (StreamregError, OSError) as error:
            _fail(f"Error: {_line(error)}", 1)
        except MemoryError:
            _fail("Error: out of memory. Use fewer terms or folds, or --solver sgd.", 1)
        except (click.Abort, KeyboardInterrupt):
            _fail("Interrupted.", INTERRUPTED)


def _plain(word: str) -> str:
    """So that Python's spellings, such as --weight_type and ElasticNet, are flags and choices too."""
    plain = word.lower().replace("_", "-")
    return {"elasticnet": "elastic-net", "bestsubset": "best-subset"}.get(plain, plain)


def _line(message: object) -> str:
    return printable(" ".join(line.strip() for line in as_flags(str(message)).split("\n")), 1000)


def _fail(message: str, code: int) -> NoReturn:
    click.echo(message, err=True)
    sys.exit(code)


def _show_warning(message: object, *place: Any, **more: Any) -> None:
    click.echo(f"Warning: {_line(message)}", err=True)

"""The `evolog` command. docs/cli.md is its manual."""

import logging
import sys
from collections.abc import Callable
from io import TextIOWrapper

import typer

from evolog.api.summary import printable
from evolog.cli import importing, reading, searching, serving, steering, views
from evolog.errors import EvaluatorError, EvologError, ObjectiveError

app = typer.Typer(
    help="Searches that survive any crash and go on exactly.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: list[Callable[..., None]] = [
    *(searching.run, reading.show, reading.replay, reading.verify, reading.fork),
    *(steering.adjust, steering.enqueue, steering.cancel),
    *(steering.pause, steering.resume, steering.stop),
    *(steering.ask, steering.tell, steering.add, steering.retract),
    *(serving.serve, serving.worker),
    *(importing.import_, views.export, views.plot, views.report, views.dashboard),
]
for _command in _COMMANDS:
    # A negative value for `tell` or `add` must not be taken for an option.
    _has_value = _command in (steering.tell, steering.add)
    _name = _command.__name__.rstrip("_")
    app.command(_name, context_settings={"ignore_unknown_options": _has_value})(_command)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage(), keep="\n"), file=sys.stderr)


def main() -> None:
    """Run the command line. An error of evolog's is a message, and an exit status of 2 or 3."""
    if isinstance(sys.stdout, TextIOWrapper):
        # On Windows a pipe or a file takes the code page, which lacks most letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("evolog")
    logger.addHandler(_Notices())
    logger.propagate = False
    try:
        app(prog_name="evolog")
    except EvologError as error:
        print(f"evolog: {printable(str(error), keep=chr(10))}", file=sys.stderr)
        sys.exit(searching.FAILING if isinstance(error, ObjectiveError | EvaluatorError) else 2)

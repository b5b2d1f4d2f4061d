"""The `pinsvm` command. Each module of `commands` is one subcommand."""

import io
import pkgutil
import sys
import warnings
from importlib import import_module

import typer

from pinsvm_cvx.cli import commands
from pinsvm_cvx.reporting.escaping import terminal_text

FAILED, BAD_INPUT = 1, 2

app = typer.Typer(
    help="Verify, derive and compare margin classifiers, check a loss's theory, and regenerate the papers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in pkgutil.iter_modules(commands.__path__):
    app.command(_module.name)(import_module(f"{commands.__name__}.{_module.name}").command)


def _say(kind: str, message: object) -> None:
    print(f"{kind}: {terminal_text(' '.join(str(message).split()))}", file=sys.stderr)


def main() -> None:
    """Run a command; bad input ends it with one line and exit status 2."""
    warnings.showwarning = lambda message, *_, **__: _say("warning", message)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # the reports are full of Greek, whatever the locale
    try:
        app()
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        _say("error", error)
        sys.exit(BAD_INPUT)
    except RuntimeError as error:  # a solver returned nothing
        _say("error", error)
        sys.exit(FAILED)

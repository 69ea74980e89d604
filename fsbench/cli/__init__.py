"""The command line. Each command parses, calls and prints, and imports what is heavy only when it runs."""

import atexit
import gc
import signal
import sys

import typer

from fsbench.cli import check, data, descriptors, episodes, explain, methods, predict, report, reproduce, run, status
from fsbench.errors import JobError, UsageError

app = typer.Typer(
    help="A fair, fast benchmark suite for few-shot image classification.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(reproduce.reproduce)
app.command()(status.status)
app.command()(report.report)
app.command()(check.check)
app.command()(methods.methods)
app.command()(predict.predict)
app.command()(explain.explain)
app.command()(descriptors.descriptors)
app.add_typer(data.app, name="data")
app.add_typer(episodes.app, name="episodes")


def main() -> None:
    atexit.register(_hasten_exit)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that workers are waited for.
    try:
        app(prog_name="fsbench")
    except (UsageError, OSError, JobError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, JobError) else 2)


def _hasten_exit() -> None:
    """Spare Python its search of torch's objects for garbage. Triton would list its own as leaks, at length."""
    if "triton" not in sys.modules:
        gc.freeze()

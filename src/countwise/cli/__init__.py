"""The `countwise` command.

The command modules import the library inside their functions, so that `--help` and usage errors
load neither Numba nor scikit-learn.
"""

import atexit
import gc
import os
import signal
import sys

import click

import countwise
from countwise.cli.command import Command
from countwise.cli.commands import COMMANDS
from countwise.cli.console import explain_error


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except KeyboardInterrupt:  # Click would end with 1, as for bad input
            sys.exit(130)


@click.group(
    cls=_Commands,
    commands=list(map(Command, COMMANDS)),
    epilog="Start with: countwise featurize --help",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(countwise.__version__, message="countwise %(version)s")
def app() -> None:
    """Turn text and categories into model features by counting."""


def main() -> None:
    """Exit with 0 for success, 1 for bad input, 2 for bad usage and 130 after Ctrl-C."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so drafts are removed
    # Arrow's allocator would reserve 1 GB of address space at once, which `ulimit -v` counts.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    # NumPy would start a thread for each core, and those would spin for work that never comes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries make a million objects, and searching them for garbage would take a second.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="countwise", windows_expand_args=False)
    except (ValueError, TypeError, OSError, OverflowError, MemoryError) as error:
        explain_error(error)
        sys.exit(1)

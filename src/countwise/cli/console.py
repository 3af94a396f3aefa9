"""What the commands say, all of it on standard error."""

import functools
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from typer import BadParameter

from countwise.core.listing import printable

# The library's hints name parameters. Here the same advice is a flag.
_FLAGS = {
    "crosses=[('a', 'b')]": "--cross a,b",
    r"token_pattern=r'(?u)\b\w+\b' takes one": "--analyzer char_wb takes one",
    ", or count shards with partial_fit and merge those": "",
    "max_df corresponds to < documents than min_df. ": "",
    "whole_words=True": "--whole-words",
    'target_type="numeric"': "--target-type numeric",
    'target_type="classes"': "--target-type classes",
    "classes=[...]": "--class",
    'table="exact"': "--table exact",
    'prior="empirical"': "--prior empirical",
}
_PARAMETER = re.compile(r"^The '(\w+)' parameter|\b(min_df|max_df|ngram_range)=")


class Misuse(BadParameter):
    """Flags that do not go together. It ends the command with the usage line and exit code 2."""

    def format_message(self) -> str:
        return printable(self.message)


def say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def with_flags(message: str) -> str:
    for parameter, flag in _FLAGS.items():
        message = message.replace(parameter, flag)
    return _PARAMETER.sub(
        lambda found: f"--{(found[1] or f'{found[2]} ').replace('_', '-')}", message
    )


def explain_error(error: BaseException) -> None:
    message = with_flags(str(error))
    if isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    elif isinstance(error, MemoryError):
        message = "Out of memory. --table sketch and --vectorizer hashing keep the tables bounded."
    say(f"Error: {message}")


@contextmanager
def progress(activity: str, total: Callable[[], int | None]) -> Iterator[Callable[[int], None]]:
    """A bar of rows on a terminal, and nothing elsewhere. Yields the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda rows: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), "{task.completed:,} rows", TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(activity, total=total())
        yield lambda rows: bar.advance(task, rows)


@contextmanager
def messages() -> Iterator[None]:
    """Show each warning once, as a plain line, and say so when Numba has to compile."""
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                say("Compiling for this machine. It takes seconds, and is kept for next time.")

        def on_end(self, _: Any) -> None:
            pass

    warn_once = functools.cache(lambda text: say(f"Warning: {with_flags(text)}"))
    with warnings.catch_warnings(), event.install_listener("numba:compile", Announcer()):
        warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
        yield

"""What the commands say. All but their results goes to standard error."""

import atexit
import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import EllipsisType
from typing import Any

from click import BadParameter

from countwise.core.listing import printable
from countwise.core.messages import InPython, Message, Method, Parameter, Setting, message_of

_FLAGS = {  # the others are named as their parameters
    "classes": "--class",
    "crosses": "--cross",
    "half_lives": "--half-life",
    "id": "--event-id",
    "lookups": "--lookup",
    "parents": "--parent",
    "roles": "--role",
    "separators": "--separator",
    "values": "--value",
    "windows": "--window",
}


class Misuse(BadParameter):
    """Flags that do not go together. It ends the command with the usage line and exit code 2."""

    def format_message(self) -> str:
        return printable(self.message)


def say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def show_result(text: str) -> None:
    """Print to standard output, whatever its encoding can hold."""
    encoding = sys.stdout.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def flag_of(parameter: str) -> str:
    return _FLAGS.get(parameter) or f"--{parameter.replace('_', '-')}"


def with_flags(part: Any) -> str:
    """A message of the library, with a flag wherever it names a parameter."""
    match part:
        case Message():
            return "".join(map(with_flags, part.parts))
        case InPython():
            return ""
        case Parameter(name) | Method(name) | Setting(name, True) | Setting(name, EllipsisType()):
            return flag_of(name)
        case Setting(name, [tuple() as members]):
            return f"{flag_of(name)} {','.join(members)}"
        case Setting(name, tuple() | list() as values):
            return " ".join([flag_of(name), *map(str, values)])
        case Setting(name, value):
            return f"{flag_of(name)} {value}"
    return str(part)


def explain_error(error: BaseException) -> None:
    message = with_flags(message_of(error))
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
        atexit.register(bar.stop)  # after an error, the rows may never be read to their end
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

    warn_once = functools.cache(lambda text: say(f"Warning: {text}"))
    with warnings.catch_warnings(), event.install_listener("numba:compile", Announcer()):
        warnings.showwarning = lambda warning, *_, **__: warn_once(with_flags(message_of(warning)))
        yield

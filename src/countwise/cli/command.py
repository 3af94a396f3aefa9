"""From a function with annotated parameters to a Click command.

Typer does the same, but it imports Pydantic, which adds a tenth of a second to every command.
"""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from countwise.cli.console import Misuse, messages
from countwise.io.optional_pandas import start_arrow_without_pandas


@dataclass
class Argument:
    metavar: str
    help: str


class Option:
    """Without `names`, the flag is named after its parameter. `min` and `max` limit a number."""

    def __init__(
        self,
        *names: str,
        help: str,
        metavar: str | None = None,
        min: float | None = None,
        max: float | None = None,
    ) -> None:
        self.names, self.help, self.metavar, self.limits = names, help, metavar, (min, max)


class Command(click.Command):
    """A parameter of the function is `Annotated[type, Option(...)]`, or a group of flags.

    A group is a dataclass whose fields are flags. The help lists them under its `heading`.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function.__name__.rstrip("_"), help=function.__doc__)
        self._function = function
        self._groups: dict[str, Any] = {}
        self._listed: dict[str | None, tuple[str, str]] = {}  # each parameter's heading and help

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a flag for one value that is given twice, of which Click would drop the first."""
        self.params = list(self._parameters())
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for flag, times in Counter[Any](given).items():
            if times > 1 and not (flag.multiple or flag.is_flag):
                raise Misuse(f"{max(flag.opts, key=len)} takes one value, and is given twice.", ctx)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        values = {name: _as_annotated(p, ctx.params[name]) for p in self.params if (name := p.name)}
        for name, group in self._groups.items():
            values[name] = group(*(values.pop(item.name) for item in fields(group)))
        with messages():
            start_arrow_without_pandas()
            ctx.invoke(self._function, **values)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        arguments = (p for p in self.params if isinstance(p, click.Argument))
        return [*(str(argument.metavar) for argument in arguments), "[OPTIONS]"]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            heading, help = self._listed.get(parameter.name, ("Options", "Show this help."))
            spelling = parameter.metavar or ""
            if isinstance(parameter, click.Option):
                names = sorted([*parameter.opts, *parameter.secondary_opts], key=len)
                spelling = f"{', '.join(names)} {spelling}".rstrip()
                help += " Required." * parameter.required
            sections.setdefault(heading, []).append((spelling, help))
        for heading, entries in sections.items():
            if entries:
                with formatter.section(heading):
                    formatter.write_dl(entries)

    def _parameters(self) -> Iterator[click.Parameter]:
        for name, parameter in inspect.signature(self._function).parameters.items():
            if not is_dataclass(group := parameter.annotation):
                kind, flag = get_args(parameter.annotation)
                heading = "Arguments" if isinstance(flag, Argument) else "Options"
                self._listed[name] = heading, flag.help
                yield _parameter(name, kind, flag, parameter.default)
                continue
            self._groups[name] = group
            for item in fields(group):
                flag = item.metadata["option"]
                self._listed[item.name] = getattr(group, "heading", "Options"), flag.help
                yield _parameter(item.name, item.type, flag, None)


def _parameter(name: str, kind: Any, flag: Argument | Option, default: Any) -> click.Parameter:
    if get_origin(kind) in (Union, UnionType):
        (kind,) = set(get_args(kind)) - {NoneType}
    if is_list := get_origin(kind) is list:
        (kind,) = get_args(kind)
    is_required = default is inspect.Parameter.empty
    settings: dict[str, Any] = {"required": is_required, "metavar": flag.metavar}
    settings |= {} if is_required else {"default": default}
    if isinstance(flag, Argument):
        return click.Argument([name], type=_type_of(kind), nargs=-1 if is_list else 1, **settings)
    names = [name, *(flag.names or [f"--{name.replace('_', '-')}"])]
    if kind is bool:
        return click.Option(names, is_flag=True, **settings)
    return click.Option(names, type=_type_of(kind, *flag.limits), multiple=is_list, **settings)


def _type_of(kind: Any, lowest: Any = None, highest: Any = None) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind))
    if get_origin(kind) is tuple:
        return get_args(kind)
    if lowest is not None or highest is not None:
        limited = (click.IntRange if kind is int else click.FloatRange)(lowest, highest)
        limited.name = "integer" if kind is int else "number"  # as errors call it
        return limited
    return click.Path(readable=False, path_type=Path) if kind is Path else kind


def _as_annotated(parameter: click.Parameter, value: Any) -> Any:
    """Click gives a tuple for a list, and an empty one if the flag was left out."""
    return list(value) or None if parameter.multiple or parameter.nargs == -1 else value

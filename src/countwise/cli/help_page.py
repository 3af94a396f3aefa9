"""The layout of a command's help."""

from typing import Any

from typer.core import TyperCommand


class Command(TyperCommand):
    """Lists flags under the headings of their groups, and names values by metavar alone."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (p for p in self.get_params(ctx) if p.param_type_name == "argument")
        return [*(str(argument.metavar) for argument in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        parameter: Any
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "argument":
                sections["Arguments"].append((parameter.metavar, parameter.help))
                continue
            names = sorted([*parameter.opts, *parameter.secondary_opts], key=len)
            spelling = f"{', '.join(names)} {parameter.metavar or ''}".rstrip()
            heading = getattr(parameter, "rich_help_panel", None) or "Options"
            entry = spelling, parameter.help + " Required." * parameter.required
            sections.setdefault(heading, []).append(entry)
        for heading, entries in sections.items():
            if entries:
                with formatter.section(heading):
                    formatter.write_dl(entries)

"""Flags of the form COLUMN=VALUE, which say how a column of categories is read or smoothed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from shlex import quote
from typing import Any

from countwise.cli.console import Misuse
from countwise.cli.flags import Columns, CountFlags, FormulaFlags
from countwise.definitions.bins import edge_text
from countwise.io.read.data_files import DataFiles


def with_their_columns(
    files: DataFiles, columns: Columns, counts: CountFlags, formula: FormulaFlags
) -> Columns:
    """A column that such a flag names is categorical without saying."""
    listed = columns.categorical or []
    known = files.real_names(listed) if listed else []
    params = column_params(files, counts, formula)
    named = [name for param in params.values() for name in param]
    named += params.get("parents", {}).values()
    added = [name for name in dict.fromkeys(named) if name not in known]
    return replace(columns, categorical=[*listed, *added]) if added else columns


def column_params(files: DataFiles, counts: CountFlags, formula: FormulaFlags) -> dict[str, Any]:
    """CountModel's parameters, with the columns named as the first file spells them."""

    def real(name: str) -> str:
        return files.real_names([name])[0]

    bins: list[tuple[str, Any]] = [
        *((name, _parsed(int, text, "--bins")) for name, text in _pairs(counts.bins, "--bins")),
        *(
            (name, [_parsed(float, edge, "--edges") for edge in text.split(",") if edge.strip()])
            for name, text in _pairs(counts.edges, "--edges")
        ),
    ]
    params = {
        "bins": _once((real(name), value) for name, value in bins),
        "separators": _once(
            (real(a), b) for a, b in _pairs(counts.separators, "--separator", files)
        ),
        "parents": _once((real(a), real(b)) for a, b in parents_of(formula).items()),
    }
    return {name: value for name, value in params.items() if value}


def parents_of(formula: FormulaFlags) -> dict[str, str]:
    return _once((child, parent.strip()) for child, parent in _pairs(formula.parents, "--parent"))


def roles_of(files: DataFiles, columns: Columns) -> dict[str, list[str]]:
    pairs = [(files.real_names([name])[0], text) for name, text in _pairs(columns.roles, "--role")]
    return {name: [role.strip() for role in text.split("+")] for name, text in _once(pairs).items()}


def as_flags(counter: Any) -> Iterator[str]:
    """The flags that count other rows in the same way, whatever was chosen from the data."""
    key_schema = counter.table.key_schema
    for cross in key_schema.crosses:
        names = ('"' + name.replace('"', '""') + '"' if "," in name else name for name in cross)
        yield f"--cross {quote(','.join(names))}"
    for name, edges in key_schema.bins.items():
        yield "--edges " + quote(f"{name}={','.join(map(edge_text, edges))}")
    for name, separator in key_schema.lists.items():
        if separator is not None:
            yield "--separator " + quote(f"{name}={separator}")
    for child, parent in (counter.params.parents or {}).items():
        yield "--parent " + quote(f"{child}={parent}")


def _pairs(
    texts: list[str] | None, flag: str, files: DataFiles | None = None
) -> Iterator[tuple[str, str]]:
    for text in texts or ():
        # The last "=" splits, but a separator may hold one too: only `files` tell that apart.
        cuts = [at for at, char in enumerate(text) if char == "="]
        if files is not None and len(cuts) > 1:
            cuts = [at for at in cuts if files.has(text[:at].strip())] or cuts
        cut = cuts[-1] if cuts else len(text)
        name, sign, value = text[:cut], text[cut : cut + 1], text[cut + 1 :]
        if not (name.strip() and sign):
            raise Misuse(f"{flag} takes a column, then = and its setting; got {text!r}.")
        yield name.strip(), value


def _once(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise Misuse(f"The column {name!r} is given both {found[name]} and {value}.")
    return found


def _parsed(kind: type, text: str, flag: str) -> Any:
    try:
        return kind(text)
    except ValueError:
        wanted = "a number of bins. For their edges, use --edges" if kind is int else "a number"
        raise Misuse(f"{text!r} in {flag} is not {wanted}.") from None

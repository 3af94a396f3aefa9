"""Flags that several commands share.

Each group is a dataclass whose fields are flags. A command takes the group as one parameter.
Flags that are left out are None, so that the defaults live in the library alone.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from countwise.cli._console import announce_compiling
from countwise.files.options import FORMATS, OUTPUT_FORMATS

Data = Annotated[
    list[str],
    Argument(help="CSV, TSV, Parquet, JSON Lines or Excel files, or globs.", show_default=False),
]
Model = Annotated[Path, Argument(help="A model file.", show_default=False)]
NewModel = Annotated[Path, Option("-o", "--output", help="The model file to write.")]
OtherModel = Annotated[
    Path | None, Option("-o", "--output", help="Write here and leave MODEL as it is.")
]
TextOfVectorizer = Annotated[
    str | None,
    Option("--text", metavar="COLUMN", help="The text column, if MODEL is a bare vectorizer."),
]


def flag(help: str, *names: str, metavar: str | None = None) -> Any:
    return field(default=None, metadata={"option": Option(*names, help=help, metavar=metavar)})


@dataclass
class Columns:
    text: list[str] | None = flag("A column of text. Repeatable.", metavar="COLUMN")
    categorical: list[str] | None = flag("A column of categories. Repeatable.", metavar="COLUMN")
    label: str | None = flag("The column to predict; categories need it.", metavar="COLUMN")
    weight: str | None = flag("A column of row weights for the categories.", metavar="COLUMN")


@dataclass
class TextFlags:
    vectorizer: Literal["tfidf", "count", "hashing"] | None = flag("Default: tfidf.")
    analyzer: Literal["word", "char", "char_wb"] | None = flag("What terms are. Default: word.")
    ngram_range: tuple[int, int] | None = flag("Sizes of terms. Default: 1 1.", metavar="MIN MAX")
    min_df: str | None = flag("Drop terms in fewer rows: 5, or a share, 0.01.", metavar="N")
    max_df: str | None = flag("Drop terms in more rows: 500, or a share, 0.9.", metavar="N")
    max_features: int | None = flag("Keep this many terms, the most frequent.")
    n_features: int | None = flag("The columns of --vectorizer hashing. Default: 1048576.")
    stop_words: Literal["english"] | None = flag("Leave out common words.")
    strip_accents: Literal["ascii", "unicode"] | None = flag("Remove accents.")
    keep_case: bool | None = flag("Do not lower-case the text.", "--keep-case")
    whole_words: bool | None = flag("Do not cut words at combining marks.", "--whole-words")
    sublinear_tf: bool | None = flag("Weigh a count as 1 + ln(count).", "--sublinear-tf")


@dataclass
class CountFlags:
    """What cannot be changed without a recount."""

    cross: list[str] | None = flag("Also count these columns together. Repeatable.", metavar="A,B")
    all_pairs: bool | None = flag("Cross every pair of categorical columns.", "--all-pairs")
    classes: list[str] | None = flag("Declare a class. Repeatable.", "--class", metavar="LABEL")
    target_type: Literal["classes", "numeric"] | None = flag("What a label of numbers means.")
    table: Literal["exact", "sketch"] | None = flag("A sketch has a fixed size. Default: exact.")
    sketch_depth: int | None = flag("The rows of the sketch. Default: 4.")
    sketch_bits: int | None = flag("Each row has 2**BITS cells. Default: 20.", metavar="BITS")


@dataclass
class FormulaFlags:
    """How counts become features."""

    features: str | None = flag(
        "Some of counts, log_odds, backoff, total, rate. Default: the first three.", metavar="A,B"
    )
    prior: str | None = flag("empirical (the default), uniform, or shares such as 0.9,0.1.")
    prior_coefficient: float | None = flag("How many rows the prior is worth. Default: 1.")
    garbage_bin_threshold: float | None = flag("Pool values with fewer rows. Default: 0.")
    noise_scale: float | None = flag("Laplace noise on the counts of training rows. Default: 0.")
    studio: bool | None = flag("Azure ML Studio's threshold 10 and coefficient 42.", "--studio")


@dataclass
class ReadFlags:
    format: str | None = flag(f"{', '.join(FORMATS)}. Default: by the file's name.")
    encoding: str | None = flag("Such as utf-16 or cp1252. Default: utf-8.")
    delimiter: str | None = flag("The separator, such as ';' or tab. Default: from the header.")
    decimal: str | None = flag("The decimal mark, '.' or ','. Default: '.'.")
    header_row: int | None = flag("The row of the column names, if not found by itself.")
    sheet: str | None = flag("The sheet of a workbook.")
    lowercase_labels: bool | None = flag("Read Yes and yes as one class.", "--lowercase-labels")


@dataclass
class OutputFlags:
    ids: list[str] | None = flag(
        "Copy a column to the output. Repeatable.", "--id", metavar="COLUMN"
    )
    output_format: str | None = flag(f"{', '.join(OUTPUT_FORMATS)}. Default: by the file's name.")


def given(group: Any) -> dict[str, Any]:
    """The flags of a group that the user passed."""
    return {name: value for name, value in vars(group).items() if value is not None}


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each group spread out into its flags, as Typer wants them."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        group = parameter.annotation
        if not (isinstance(group, type) and is_dataclass(group)):
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        groups[name] = group
        parameters += [
            inspect.Parameter(
                item.name,
                parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[item.type, item.metadata["option"]],
            )
            for item in fields(group)
        ]

    @functools.wraps(command)
    def run(**flags: Any) -> None:
        made = {
            name: group(*(flags.pop(item.name) for item in fields(group)))
            for name, group in groups.items()
        }
        announce_compiling()
        command(**flags, **made)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run

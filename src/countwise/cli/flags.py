"""Flags that several commands share.

Each group is a dataclass whose fields are flags. A command takes the group as one parameter.
Flags that are left out are None, so that the defaults live in the library alone.
"""

# ruff: noqa: RUF009  (`flag` returns a dataclass field)

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from countwise.cli.command import Argument, Option
from countwise.cli.console import Misuse
from countwise.io.options import DATE_AND_CLOCK, FORMATS, OUTPUT_FORMATS, QUOTES


def output_flag(help: str) -> Any:
    return Option("-o", "--output", metavar="FILE", help=help)


def factor_flag(help: str) -> Any:
    return Option(min=0, metavar="FACTOR", help=f"{help} Default: 1.")


_DATA = Argument(
    metavar="DATA...", help="CSV, TSV, Parquet, JSON or Excel files, folders, globs or -."
)
Data = Annotated[list[str], _DATA]
OptionalData = Annotated[list[str] | None, _DATA]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
NewModel = Annotated[Path, output_flag("The model file to write.")]
OtherModel = Annotated[Path | None, output_flag("Write here and leave MODEL as it is.")]
Refresh = Annotated[
    bool, Option("--refresh", help="Choose the feature columns anew. Then train again.")
]
CountAgain = Annotated[
    bool, Option("--count-again", help="Count rows even if they were counted before.")
]
TextOfVectorizer = Annotated[
    str | None,
    Option("--text", metavar="COLUMN", help="The text column, if MODEL is a bare vectorizer."),
]


def flag(help: str, *names: str, metavar: str | None = None) -> Any:
    return field(default=None, metadata={"option": Option(*names, help=help, metavar=metavar)})


@dataclass
class Columns:
    heading = "Columns (with none listed, each gets its role from the data)"

    text: list[str] | None = flag("A column of text. Repeatable.", metavar="COLUMN")
    categorical: list[str] | None = flag("A column of categories. Repeatable.", metavar="COLUMN")
    numeric: list[str] | None = flag("Numbers to pass through. Repeatable.", metavar="COLUMN")
    label: str | None = flag("The column to predict; categories need it.", metavar="COLUMN")
    weight: str | None = flag("Row weights, for the counts and the output.", metavar="COLUMN")
    roles: list[str] | None = flag(
        "Override one automatic role, as zip=code or name=drop. Repeatable.",
        "--role",
        metavar="COLUMN=ROLE",
    )
    learner: Literal["trees", "linear"] | None = flag(
        "What automatic features are for. Default: trees.", metavar="trees|linear"
    )


@dataclass
class TermFlags:
    heading = "Text"

    analyzer: Literal["word", "char", "char_wb"] | None = flag(
        "What terms are. Default: word.", metavar="word|char|char_wb"
    )
    ngram_range: tuple[int, int] | None = flag("Sizes of terms. Default: 1 1.", metavar="MIN MAX")
    stop_words: Literal["english"] | None = flag("Leave out common words.", metavar="english")
    stemmer: str | None = flag("Cut words to their stems, as in english.", metavar="LANGUAGE")
    strip_accents: Literal["ascii", "unicode"] | None = flag(
        "Remove accents.", metavar="ascii|unicode"
    )
    keep_case: bool | None = flag("Do not lower-case the text.", "--keep-case")
    whole_words: bool | None = flag(
        "Keep combining marks in words (the default), or cut there as scikit-learn does.",
        "--whole-words/--no-whole-words",
    )
    split_cjk: bool | None = flag(
        "Cut Chinese and Japanese into characters and pairs of them (the default), or do not.",
        "--split-cjk/--no-split-cjk",
    )
    sublinear_tf: bool | None = flag("Weigh a count as 1 + ln(count).", "--sublinear-tf")


@dataclass
class TextFlags(TermFlags):
    vectorizer: Literal["tfidf", "count", "hashing"] | None = flag(
        "How terms are weighed. Default: tfidf.", metavar="tfidf|count|hashing"
    )
    min_df: str | None = flag("Drop terms in fewer rows: 5, or a share, 0.01.", metavar="N")
    max_df: str | None = flag("Drop terms in more rows: 500, or a share, 0.9.", metavar="N")
    max_features: int | None = flag("Keep this many terms, the most frequent.", metavar="N")
    n_features: int | None = flag("Features when hashing. Default: 1048576.", metavar="N")


@dataclass
class MatchFlags:
    text: str | None = flag("The column of texts.", metavar="COLUMN")
    id: str | None = flag("The column of ids. Default: row numbers from 0.", metavar="COLUMN")
    threshold: float | None = flag("The lowest score to write.", metavar="SCORE")
    output: Path | None = flag(
        "A .csv or .parquet file. Default: CSV on stdout.", "-o", "--output", metavar="FILE"
    )
    no_text: bool | None = flag("Write only ids and scores.", "--no-text")


@dataclass
class CountFlags:
    heading = "Counting categories (a change needs a recount)"

    auto: bool | None = flag(
        "Choose crosses, bins and smoothing from the data; with just --history, roles.", "--auto"
    )
    cross: list[str] | None = flag("Also count these columns together. Repeatable.", metavar="A,B")
    all_pairs: bool | None = flag("Cross every pair of categorical columns.", "--all-pairs")
    bins: list[str] | None = flag("Count numbers in N equal bins. Repeatable.", metavar="COLUMN=N")
    edges: list[str] | None = flag("Or in bins with these edges.", metavar="COLUMN=A,B")
    separators: list[str] | None = flag(
        "Split cells into values, as 'tags=|'. Repeatable.", "--separator", metavar="COLUMN=TEXT"
    )
    classes: list[str] | None = flag("Declare a class. Repeatable.", "--class", metavar="LABEL")
    target_type: Literal["classes", "numeric"] | None = flag(
        "What a label of numbers means.", metavar="classes|numeric"
    )
    table: Literal["exact", "sketch"] | None = flag(
        "A sketch has a fixed size. Default: exact.", metavar="exact|sketch"
    )
    sketch_depth: int | None = flag("The rows of the sketch. Default: 4.", metavar="N")
    sketch_bits: int | None = flag("Each row has 2**BITS cells. Default: 20.", metavar="BITS")


@dataclass
class FormulaFlags:
    heading = "From counts to features (modify can change these)"

    features: str | None = flag(
        "Some of counts, log_odds, backoff, total, rate, log_counts. Default: the first three.",
        metavar="A,B",
    )
    prior: str | None = flag(
        "empirical (the default), uniform, or shares such as 0.9,0.1.", metavar="PRIOR"
    )
    prior_coefficient: str | None = flag(
        "The prior's worth in rows, or auto. Default: 1.", metavar="ROWS"
    )
    parents: list[str] | None = flag(
        "Smooth a column towards another, as zip=state. Repeatable.", "--parent", metavar="A=B"
    )
    garbage_bin_threshold: float | None = flag(
        "Pool values with fewer rows. Default: 0.", metavar="ROWS"
    )
    noise_scale: float | None = flag(
        "Laplace noise on the counts of training rows. Default: 0.", metavar="SCALE"
    )
    dtype: Literal["float64", "float32"] | None = flag(
        "The type of the features. Default: float64.", metavar="float64|float32"
    )
    studio: bool | None = flag("Azure ML Studio's threshold 10 and coefficient 42.", "--studio")


@dataclass
class HistoryFlags:
    heading = "Time and history"

    history: list[str] | None = flag(
        "A column whose values each have a history, such as a card. Repeatable.", metavar="COLUMN"
    )
    times: list[str] | None = flag(
        "Each row's time; a row sees earlier rows only. Twice: its date, then its time of day.",
        "--time",
        metavar="COLUMN",
    )
    windows: list[str] | None = flag(
        "Such as 15min, 12h or all. Repeatable. Default: 1d, 7d and 30d.",
        "--window",
        metavar="LENGTH",
    )
    half_lives: list[str] | None = flag(
        "Also let events decay at this rate. Repeatable.", "--half-life", metavar="LENGTH"
    )
    values: list[str] | None = flag(
        "A column of numbers to average. Repeatable.", "--value", metavar="COLUMN"
    )
    history_features: str | None = flag(
        "Some of total, sum, mean, std, min, max, ratio, counts, log_odds, rate, since, first, "
        "last.",
        metavar="A,B",
    )
    distinct: list[str] | None = flag(
        "A column whose distinct values to count. Repeatable.", metavar="COLUMN"
    )
    lookups: list[str] | None = flag(
        "Also look a column up in a key's history. Repeatable.", "--lookup", metavar="COLUMN=KEY"
    )
    event_id: str | None = flag(
        "Tells events apart, so that retries and corrections are safe.", metavar="COLUMN"
    )
    label_delay: str | None = flag("How late a label is known; 0 is at once.", metavar="LENGTH")
    label_time: str | None = flag("When each label became known.", metavar="COLUMN")
    default_label: str | None = flag(
        "The label of an event that has none after the delay.", metavar="LABEL"
    )
    keep: str | None = flag("Compact older events, to bound the model.", metavar="LENGTH")
    fill_value: float | None = flag("Write this in place of NaN.", metavar="NUMBER")

    @property
    def time(self) -> str | None:
        if self.times and len(self.times) > 2:
            raise Misuse("--time takes one column, or a date column and then a clock column.")
        return DATE_AND_CLOCK.join(self.times) if self.times else None


@dataclass
class ReadFlags:
    heading = "Reading files"

    format: str | None = flag(f"{', '.join(FORMATS)}. Default: by the file's name.", metavar="NAME")
    encoding: str | None = flag("Such as utf-16 or cp1252. Default: utf-8.", metavar="NAME")
    delimiter: str | None = flag(
        "The separator, such as ';' or tab. Default: from the header.", metavar="CHAR"
    )
    quote: str | None = flag(
        f"How cells are quoted: {', '.join(QUOTES)}. Default: from the file.", metavar="STYLE"
    )
    decimal: str | None = flag("The decimal mark, '.' or ','. Default: '.'.", metavar="CHAR")
    header_row: int | None = flag(
        "The row of the column names, if not found by itself.", metavar="N"
    )
    no_header: bool | None = flag("There is no header: number the columns from 1.", "--no-header")
    names: str | None = flag("There is no header: these are the columns.", metavar="A,B")
    total_row: str | None = flag("What to do with a last row such as Total.", metavar="skip|keep")
    sheet: str | None = flag("The sheet of a workbook, by name or number.", metavar="NAME")
    time_format: str | None = flag(
        "How times are written: such as %d/%m/%Y; %s for Unix times; excel; or number.",
        metavar="FORMAT",
    )
    skip_missing_times: bool | None = flag(
        "Leave out the rows that have no time.", "--skip-missing-times"
    )
    lowercase_labels: bool | None = flag("Read Yes and yes as one class.", "--lowercase-labels")


@dataclass
class OutputFlags:
    ids: list[str] | None = flag(
        "Copy a column to the output. Repeatable.", "--id", metavar="COLUMN"
    )
    output_format: str | None = flag(
        f"{', '.join(OUTPUT_FORMATS)}. Default: by the file's name.", metavar="NAME"
    )
    no_label: bool | None = flag("Write neither the label nor the weight.", "--no-label")


@dataclass
class TestFlags:
    heading = "Holding out a test set"

    test_size: float | None = flag(
        "The share of rows to hold out: stratified by label, by --group, or the latest by --time.",
        metavar="SHARE",
    )
    test_output: Path | None = flag("Where the features of those rows go.", metavar="FILE")


def given(group: Any) -> dict[str, Any]:
    """The flags of a group that the user passed."""
    return {name: value for name, value in vars(group).items() if value is not None}

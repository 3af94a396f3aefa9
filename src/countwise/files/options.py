"""How to read data files. Light enough for the command line to import at once."""

from dataclasses import dataclass

FORMATS = ("csv", "tsv", "parquet", "jsonl", "excel")
OUTPUT_FORMATS = ("npz", "parquet", "csv", "svmlight")


@dataclass(frozen=True)
class ReadOptions:
    """One field per command-line flag: `header_row` is `--header-row`."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str = "."
    header_row: int = 1
    sheet: str | None = None
    time_format: str | None = None
    lowercase_labels: bool = False

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise ValueError(f"--format is {self.format!r}. Use one of {', '.join(FORMATS)}.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"--encoding {self.encoding!r} is not known. Try utf-8, utf-16 or cp1252."
            ) from None
        if self.delimiter in ("\\t", "tab"):  # a real tab is hard to type in a shell
            object.__setattr__(self, "delimiter", "\t")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(
                f"--delimiter is {mark!r}. Use one ASCII character, such as ';', or the word tab."
            )
        if self.decimal not in (".", ","):
            raise ValueError(f"--decimal is {self.decimal!r}. Use '.' or ','.")
        if self.header_row < 1:
            raise ValueError(f"--header-row is {self.header_row}, but the first row is row 1.")

"""CSV, TSV and other delimited text, plain or gzipped."""

import csv
import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from .layout import SAMPLE_COLUMNS, SAMPLE_ROWS, find_header, without_padding
from .numbers import MISSING, decimal_mark, is_ambiguous, is_number_like
from .settings import Settings
from .spelling import as_text
from .table import Table, label_of, rows_per_chunk

# Of two that split the rows equally well, the earlier is taken.
SEPARATORS = "\t;|, "
GZIP_RATIO = 3  # of numbers written as text, roughly


def open_delimited(path: Path, settings: Settings) -> list[Table]:
    where = path.name
    with _text(path, settings.encoding) as file:
        lines = list(islice(file, SAMPLE_ROWS + (settings.header_row or 0)))
    if any("\0" in line for line in lines):
        raise _not_text(path, settings.encoding)
    separator = max(SEPARATORS, key=lambda separator: _digits_set_apart(lines, separator))
    rows, line_counts = _split(lines, separator)
    at = find_header(rows, where, settings)
    header, body = [as_text(cell) for cell in rows[at]], [row for row in rows[at + 1 :] if any(row)]
    if _has_row_names(header, body):
        header.insert(0, "")
    decimal = settings.decimal or decimal_mark(cell for row in body for cell in row[:SAMPLE_COLUMNS])
    if decimal is None and separator != ";" and not _may_be_grouped(body):
        parsed_mark = "."
    else:  # given a mark that never occurs, pandas leaves 1.234 as text, to be asked about
        parsed_mark = decimal or "\x01"
    notes: dict[str, None] = {}

    def chunks(texts: list[int]) -> Iterator[pd.DataFrame]:
        # Every column is parsed, and a spare one: pandas does not otherwise notice a row that is too long.
        width = max(len(header), *map(len, body), 0) + 1
        missing: dict[Any, Any] = {place: [""] if place in texts else MISSING for place in range(width)}
        with _text(path, settings.encoding) as file:
            for _ in range(line_counts[at]):
                file.readline()
            for chunk in pd.read_csv(
                file,
                sep=separator,
                decimal=parsed_mark,
                names=range(width),
                dtype=dict.fromkeys(texts, "category"),
                na_values=missing if texts else MISSING,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=rows_per_chunk(width),
            ):
                chunk.index += line_counts[at] + 1
                yield chunk

    def read(places: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        try:
            for chunk in without_padding(chunks(texts), where, notes):
                if (long := chunk.iloc[:, len(header) :].notna().any(axis=1)).any():
                    raise ValueError(
                        f"Row {long.idxmax()} of {where} has more cells than the {len(header)} of its header "
                        f"(row {line_counts[at]}). Name each column, and quote cells with {separator!r}."
                    )
                yield chunk[places]
        except pd.errors.ParserError as error:
            raise ValueError(
                f"Cannot read {where}: {str(error).rpartition('error: ')[2].strip()}, counting from below "
                f"the header. Look for a stray quote or {separator!r}, or a second table."
            ) from error

    size = path.stat().st_size * (GZIP_RATIO if _is_zipped(path) else 1)
    estimate = int(size * len(lines) / sum(map(len, lines)))
    return [Table(where, label_of(path), header, read, estimate, decimal, is_text=True, notes=notes)]


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def _text(path: Path, encoding: str) -> Iterator[TextIO]:
    opener: Any = gzip.open if _is_zipped(path) else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise _not_text(path, encoding) from error
    except (EOFError, gzip.BadGzipFile) as error:
        raise ValueError(f"Cannot unzip {path.name}: {error}.") from error


def _not_text(path: Path, encoding: str) -> ValueError:
    return ValueError(
        f"{path.name} is not {encoding.removesuffix('-sig').upper()} text. Save it as UTF-8, or give its "
        "`encoding`, such as cp1252 or utf-16."
    )


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and how many lines have been used after each."""
    reader = csv.reader(
        (line.removeprefix("\ufeff") for line in lines), delimiter=separator, skipinitialspace=True
    )
    rows, counts = [], []
    try:
        for row in reader:
            rows.append(row)
            counts.append(reader.line_num)
    except csv.Error:
        pass  # a field without end: either the wrong separator, or a fault that reading the rest will name
    return rows, counts


def _digits_set_apart(lines: list[str], separator: str) -> int:
    """How many digits, or letters of TRUE and FALSE, end up in cells that are numbers, in split rows."""
    rows, _ = _split([line[:1000] for line in lines], separator)
    numbers = [cell.strip() for row in rows if len(row) > 1 for cell in row if is_number_like(cell)]
    return sum(map(str.isalnum, "".join(cell for cell in numbers if separator != " " or cell[-1] != ",")))


def _may_be_grouped(body: list[list[str]]) -> bool:
    """Whether a column has numbers like 7.730 among others like 512, as grouped thousands would give."""
    columns = islice(zip_longest(*body, fillvalue=""), SAMPLE_COLUMNS)
    return any(any(map(is_ambiguous, cells)) and any(map(str.isdigit, cells)) for cells in columns)


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """Whether each row starts with a name of its own that the header has no cell for, as R writes them."""
    names = [row[0] for row in body if len(row) == len(header) + 1]
    if len(names) < len(body) or not any(row[-1].strip() for row in body):
        return False
    return len(set(names)) == len(names) and all(name.isdigit() or not is_number_like(name) for name in names)

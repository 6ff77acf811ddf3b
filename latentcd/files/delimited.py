"""CSV, TSV and other delimited text, plain or gzipped."""

import csv
import gzip
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer
import pandas as pd

from .layout import SAMPLE_ROWS, find_header, without_padding
from .marks import Marks, find_marks
from .numbers import MISSING, as_number, is_number_like
from .settings import Settings
from .spelling import as_text
from .table import Table, label_of, rows_per_chunk

# Of two that split the rows equally well, the earlier is taken.
SEPARATORS = "\t;|, "
# As Excel saves text. Of two that can decode a file, the earlier is taken.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
ENCODING_SAMPLE = 1 << 24  # bytes
GZIP_RATIO = 3  # of numbers written as text, roughly


def open_delimited(path: Path, settings: Settings) -> list[Table]:
    where, encoding = path.name, settings.encoding or _encoding(path)
    with _text(path, encoding) as file:
        lines = list(islice(file, SAMPLE_ROWS + (settings.header_row or 0)))
    if any("\0" in line for line in lines):
        raise _not_text(path, encoding)
    separator = max(SEPARATORS, key=lambda separator: _digits_set_apart(lines, separator))
    rows, line_counts = _split(lines, separator)
    at = find_header(rows, where, settings)
    padded = separator != " " or _is_aligned(lines[line_counts[at - 1] if at else 0 :])
    rows = rows if padded else _split(lines, separator, padded)[0]
    header, body = [as_text(cell) for cell in rows[at]], [row for row in rows[at + 1 :] if any(row)]
    if _has_row_names(header, body):
        header.insert(0, "")

    @contextmanager
    def below_header() -> Iterator[TextIO]:
        with _text(path, encoding) as file:
            for _ in range(line_counts[at]):
                file.readline()
            yield file

    def all_rows(marked: bool) -> Iterator[list[str]]:
        mark = '"' if separator == "," else ","
        with below_header() as file, suppress(csv.Error):  # reading the rows names such a fault
            chosen = (line for line in file if not marked or "." in line or mark in line)
            yield from csv.reader(chosen, delimiter=separator, skipinitialspace=padded)

    decimal, presumed = Marks(settings.decimal) if settings.decimal else find_marks(body, separator, all_rows)
    # Given a mark that never occurs, pandas leaves 1.234 as text, to be asked about.
    parsed_mark = "." if presumed else decimal or "\x01"
    notes: dict[str, None] = {}
    if presumed and separator != ",":
        notes[f"In {where}, 1.234 is read as a fraction. If it means thousands, set `decimal`."] = None
    if encoding == "cp1252" and not settings.encoding:
        notes[f"{where} was read as Windows-1252 text. If names look wrong, give its `encoding`."] = None

    def short_rows() -> list[int]:
        """Between spaces, nothing shows which cell a short row lacks."""
        width = max(place for place, name in enumerate(header) if name) + 1
        counts = (len(row) - (padded and row[-1:] == [""]) for row in all_rows(False))
        return [number for number, count in enumerate(counts, line_counts[at] + 1) if count < width]

    def chunks(texts: list[int]) -> Iterator[pd.DataFrame]:
        # Every column is parsed, and a spare one: pandas does not otherwise notice a row that is too long.
        width = max(len(header), *map(len, body), 0) + 1
        missing: dict[Any, Any] = {place: [""] if place in texts else MISSING for place in range(width)}
        with below_header() as file:
            for chunk in pd.read_csv(
                file,
                sep=separator,
                decimal=parsed_mark,
                names=range(width),
                dtype=dict.fromkeys(texts, "category"),
                na_values=missing if texts else MISSING,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=padded,
                low_memory=False,
                chunksize=rows_per_chunk(width),
            ):
                chunk.index += line_counts[at] + 1
                yield chunk

    def read(places: list[int], texts: list[int]) -> Iterator[pd.DataFrame]:
        incomplete = short_rows() if separator == " " else []
        try:
            for chunk in without_padding(chunks(texts), where, decimal, notes):
                if (long := chunk.iloc[:, len(header) :].notna().any(axis=1)).any():
                    raise ValueError(
                        f"Row {long.idxmax()} of {where} has more cells than the {len(header)} of its header "
                        f"(row {line_counts[at]}). Name each column, and quote cells with {separator!r}."
                    )
                if incomplete and len(short := chunk.index.intersection(incomplete)):
                    raise ValueError(
                        f"Row {short[0]} of {where} has fewer cells than its header, and spaces do not show "
                        "which are empty. Write NA in each empty cell of such a row."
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


def _encoding(path: Path) -> str:
    with _text(path, "latin-1") as file:
        head = file.buffer.read(ENCODING_SAMPLE)
    if len(head) == ENCODING_SAMPLE:
        head = head[: head.rfind(b"\n")]  # so as not to end within a letter
    # Tables are not prose, so the library is not to judge how much they look like it.
    fits = charset_normalizer.from_bytes(
        head, cp_isolation=ENCODINGS, threshold=inf, preemptive_behaviour=False
    )
    able = {name for fit in fits for name in fit.could_be_from_charset}
    return next((name for name in ENCODINGS if name in able), ENCODINGS[0])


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
    name = encoding.removesuffix("-sig").replace("_", "-").upper()
    return ValueError(
        f"{path.name} is not {name} text. Save it as UTF-8, or give its "
        "`encoding`, such as cp1252 or shift_jis."
    )


def _split(lines: list[str], separator: str, padded: bool = True) -> tuple[list[list[str]], list[int]]:
    """The rows, and how many lines have been used after each. `padded` skips the spaces before a cell."""
    reader = csv.reader(
        (line.removeprefix("\ufeff") for line in lines), delimiter=separator, skipinitialspace=padded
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
    # Each line by itself, since the cut may fall within quotes.
    rows = [row for line in lines for row in _split([line[:1000]], separator)[0]]
    numbers = [cell.strip() for row in rows if len(row) > 1 for cell in row if is_number_like(cell)]
    if separator == " ":  # what follows the space in "case 7,0.5,1.5" is a row, and no number
        numbers = [cell for cell in numbers if "," not in cell or _is_one_number(cell)]
    return sum(map(str.isalnum, "".join(numbers)))


def _is_one_number(cell: str) -> bool:
    return cell[-1] != "," and any(as_number(cell, mark) is not None for mark in ".,")


def _is_aligned(lines: list[str]) -> bool:
    """Whether runs of spaces line the columns up, and are not single spaces around empty cells."""
    header, *body = _split(lines, " ", padded=False)[0]
    widths = {len(row) for row in body if 2 * sum(map(is_number_like, row)) >= sum(map(bool, row)) > 0}
    # A first column of row names may have an empty name, or none at all.
    has_names = widths == {len(header) + 1} and all(row[0] and row[-1] for row in body if any(row))
    return "" in header[1:-1] or not (widths == {len(header)} or has_names)


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """Whether each row starts with a name of its own that the header has no cell for, as R writes them."""
    names = [row[0] for row in body if len(row) == len(header) + 1]
    if len(names) < len(body) or not any(row[-1].strip() for row in body):
        return False
    return len(set(names)) == len(names) and all(name.isdigit() or not is_number_like(name) for name in names)

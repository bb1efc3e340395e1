#!/usr/bin/python3
"""Rewrites a CSV export of metrics as (ts, kpi, value) rows for COPY ... (FORMAT csv).

The file has a header, a time column, and a column for each KPI (or else "kpi" and "value").  Title
lines, blank rows, any usual delimiter and any Unicode encoding are accepted.  Whatever is ambiguous
is refused, and then nothing is written.
"""

import argparse
import codecs
import csv
import io
import re
import sys
from datetime import datetime, timezone
from pathlib import Path
from typing import Iterator, Optional

TIME_NAMES = ("ts", "time", "timestamp", "datetime", "date", "epoch")
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "nil", "none", "undefined", "\\n"}
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.I | re.A)
LATEST_EPOCH = 1e11  # as seconds, past the year 5000; as milliseconds, 1973
EARLIEST_EPOCH = 1e8  # 1973; anything smaller is a row number, a day count or a compact date

Row = tuple[int, list[str]]  # a line number and its fields


class Refusal(Exception):
    """Says what is wrong with the file."""


def decode(data: bytes, encoding: Optional[str]) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode(encoding or ("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Refusal("this is not text in UTF-8; pass --encoding, such as cp1252 or utf-16-le")
    return text.rstrip("\x1a")


def split(text: str) -> list[Row]:
    """The rows from the header on, under the delimiter that finds a time column beside others."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter,
                            skipinitialspace=True)
        rows = [(reader.line_num, [field.strip() for field in fields]) for fields in reader]
        rows = [row for row in rows if any(row[1]) and not row[1][0].startswith("#")]
        for place, (_, fields) in enumerate(rows):
            if sum(map(bool, fields)) > 1 and any(name.lower() in TIME_NAMES for name in fields):
                return rows[place:]
    raise Refusal(f"no header has KPIs beside a column named {', '.join(TIME_NAMES)}")


def read_number(field: str, options: argparse.Namespace) -> Optional[str]:
    """The number as PostgreSQL writes it; None if the field is something else."""
    field = field.replace("\N{MINUS SIGN}", "-")
    if options.decimal_comma:
        field = field.translate(str.maketrans(",.", ".,"))
    return field if NUMBER.fullmatch(field) else None


def read_time(field: str, options: argparse.Namespace) -> datetime:
    if options.time_format:
        return datetime.strptime(field, options.time_format)
    number = read_number(field, options)
    if number is None:
        return datetime.fromisoformat(field.replace("/", "-").replace("Z", "+00:00"))
    seconds = float(number) / (1000 if float(number) >= LATEST_EPOCH else 1)
    # A spreadsheet shows 1700000123 as 1.7E+09, and saves what it shows.
    if not EARLIEST_EPOCH <= seconds < LATEST_EPOCH or "e" in number.lower():
        raise ValueError(field)
    return datetime.fromtimestamp(seconds, timezone.utc)


def cells(rows: list[Row], options: argparse.Namespace) -> Iterator[tuple[int, str, str, str]]:
    """The line, time, KPI and text of each value."""
    header = rows[0][1]
    names = [name.lower() for name in header]
    time = next(names.index(name) for name in TIME_NAMES if name in names)
    repeated = [name for name in header if name and header.count(name) > 1]
    if repeated:
        raise Refusal(f'two columns are named "{repeated[0]}"')
    for line, fields in rows[1:]:
        if fields == header:
            continue
        if len(fields) < len(header) or any(fields[len(header):]):
            raise Refusal(f"line {line} has {len(fields)} fields, and the header {len(header)}")
        try:
            ts = read_time(fields[time], options).isoformat()
        except ValueError:
            raise Refusal(f'line {line}: the time "{fields[time]}" is neither ISO 8601 nor a full '
                          "epoch; remove the line if it holds totals or units, or pass "
                          "--time-format, such as '%d/%m/%Y %H:%M:%S'") from None
        if "kpi" in names and "value" in names:
            yield line, ts, fields[names.index("kpi")], fields[names.index("value")]
        else:
            yield from ((line, ts, name, fields[column]) for column, name in enumerate(header)
                        if name and column != time)


def convert(text: str, options: argparse.Namespace) -> list[tuple[str, str, str]]:
    values = []
    words: dict[str, str] = {}
    for line, ts, kpi, field in cells(split(text), options):
        number = read_number(field, options)
        if number is not None:
            values.append((ts, kpi, number))
        elif re.match(r"\W*\d", field) and kpi not in options.skip:
            raise Refusal(f'line {line}: "{field}" in "{kpi}" is not a plain number; export '
                          "without units or separators, or pass --decimal-comma or --skip")
        elif field.lower() not in MISSING:
            words.setdefault(kpi, f'line {line}: "{field}"')
    for kpi in sorted(set(words) - set(options.skip)):
        if any(name == kpi for _, name, _ in values):
            raise Refusal(f'{words[kpi]} in "{kpi}" is not a number; mend it, or pass --skip')
        print(f'skipping "{kpi}", which holds words', file=sys.stderr)
    if not values:
        raise Refusal("there are no numbers below the header")
    return [value for value in values if value[1] not in options.skip]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--encoding", help="if it is neither UTF-8 nor UTF-16")
    parser.add_argument("--decimal-comma", action="store_true", help="numbers are written 1,5")
    parser.add_argument("--time-format", help="as for strptime, if times are not ISO 8601 or epoch")
    parser.add_argument("--skip", action="append", default=[], metavar="COLUMN")
    options = parser.parse_args()
    try:
        values = convert(decode(options.file.read_bytes(), options.encoding), options)
    except (Refusal, OSError, LookupError, csv.Error) as error:
        sys.exit(f"{options.file}: {error}")
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as output:
        csv.writer(output, lineterminator="\n").writerows(values)


if __name__ == "__main__":
    main()

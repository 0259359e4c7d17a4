"""Head points from a CSV file, also as spreadsheets save it."""

import csv
import re
from collections import defaultdict
from itertools import islice
from pathlib import Path

from crowdnet_tf.errors import CrowdnetError

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50
_COLUMNS = (
    re.compile(r"(image|img|photo|picture)?(file)?(name|path)?|frame"),
    re.compile(r"(head)?x(px|pixels?|coord|coordinate)?"),
    re.compile(r"(head)?y(px|pixels?|coord|coordinate)?"),
)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")


def read_csv_points(path: Path) -> dict[str, list[tuple[float, float]]] | None:
    """The (x, y) points by image name, or None for a table without the columns image, x and y."""
    try:
        rows = _label_rows(path.read_text(encoding="utf-8-sig").split("\n"))
    except UnicodeDecodeError as error:
        raise CrowdnetError(f'{path} is not in the UTF-8 encoding. Save it as "CSV UTF-8".') from error
    except csv.Error as error:
        raise CrowdnetError(f"{path}: {error}. Check its quotes, and quote decimal commas.") from error
    if rows is None:
        return None
    decimal_marks = {_decimal_mark(cell) for _, _, *xy in rows for cell in xy} - {None}
    points: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for line, image, x, y in rows:
        try:
            if not image:
                raise ValueError("the image's name is missing. Give it on every row")
            points[image] += [(_number(x, decimal_marks), _number(y, decimal_marks))] if x or y else []
        except ValueError as error:
            raise CrowdnetError(f"{path}, line {line}: {error}.") from error
    return points


def _label_rows(lines: list[str]) -> list[tuple[int, str, str, str]] | None:
    """(line number, image, x, y) for each row below the header."""
    for delimiter in _DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for header in islice(reader, _TITLE_ROWS):
            if not (columns := _find_columns(header)):
                continue
            rows = []
            for row in reader:
                if any(cell.strip() for cell in row[len(header) :]):
                    raise csv.Error(f"line {reader.line_num} has more cells than the header")
                image, x, y = (row[column].strip() if column < len(row) else "" for column in columns)
                if (image or x or y) and row != header:
                    rows.append((reader.line_num, image, x, y))
            return rows
    return None


def _find_columns(header: list[str]) -> list[int] | None:
    names = [re.sub(r"[\W_]", "", cell.casefold()) for cell in header]
    found = [[i for i, name in enumerate(names) if name and column.fullmatch(name)] for column in _COLUMNS]
    if not all(found):
        return None
    # Beside "image", a column "frame" or "name" means something else.
    return [min(matches, key=lambda i: (names[i] in ("frame", "name"), len(names[i]))) for matches in found]


def _decimal_mark(cell: str) -> str | None:
    """The cell's decimal mark, if it leaves no doubt."""
    marks = re.findall(r"[.,]", cell)
    return marks[-1] if marks and not _MAYBE_THOUSANDS.fullmatch(cell) else None


def _number(cell: str, decimal_marks: set[str | None]) -> float:
    digits = re.sub(r"[\s'\u2019]", "", cell).replace("\u2212", "-")
    if _MAYBE_THOUSANDS.fullmatch(digits):
        if not decimal_marks:
            raise ValueError(f"{cell} is ambiguous. Write {cell[:-4]}{cell[-3:]}, or {cell}0 for a decimal")
        if digits[-4] not in decimal_marks:
            return float(digits[:-4] + digits[-3:])
    digits = re.sub(r"[.,](?=\d{3}[.,])", "", digits).replace(",", ".")
    if not _NUMBER.fullmatch(digits):
        raise ValueError(f"{cell!r} is no number. Give x and y in pixels, or neither for an empty frame")
    return float(digits)

"""Results as lines of text: a table, CSV or JSON."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from crowdnet_tf.csv_text import csv_text
from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.inference.frames import Failure
from crowdnet_tf.inference.result import Result
from crowdnet_tf.inference.sources import Source


class JsonRows:
    header = ""

    def line(self, outcome: Result | Failure) -> str:
        return json.dumps(outcome.record()) + "\n"


class CsvRows:
    """The columns depend on the scene alone, so that rows can be written as they come."""

    def __init__(self, scene: Scene | None) -> None:
        notes = ["notes"] if scene and scene.file.ground else []
        self._columns = ["source", "frame", "time_s", "count", *_zone_columns(scene), *notes, "error"]
        self.header = self._join(self._columns)

    def line(self, outcome: Result | Failure) -> str:
        cells = _cells(outcome)
        return self._join([cells.get(column) for column in self._columns])

    @staticmethod
    def _join(cells: Sequence[Any]) -> str:
        line = io.StringIO()
        csv.writer(line).writerow(csv_text(cell) if isinstance(cell, str) else cell for cell in cells)
        return line.getvalue().removesuffix("\r\n") + "\n"


class TableRows:
    """Aligned and rounded, for people."""

    def __init__(self, scene: Scene | None, sources: Sequence[Source]) -> None:
        has_video = any(source.kind not in ("image", "nothing") for source in sources)
        self._columns = [*(["frame", "time_s"] if has_video else []), "count", *_zone_columns(scene)]
        self._name_width = max(map(len, ["source", *(source.name for source in sources)]))
        self.header = self._join("source", self._columns)

    def line(self, outcome: Result | Failure) -> str:
        if isinstance(outcome, Failure):
            return _printable(f"{outcome.source:{self._name_width}}  error: {outcome.error}")
        cells = _cells(outcome)
        return self._join(
            str(outcome.source), [_rounded(column, cells.get(column)) for column in self._columns]
        )

    def _join(self, name: str, texts: Sequence[str]) -> str:
        aligned = (text.rjust(max(len(column), 7)) for column, text in zip(self._columns, texts, strict=True))
        return _printable("  ".join([name.ljust(self._name_width), *aligned]))


def _zone_columns(scene: Scene | None) -> list[str]:
    if scene is None:
        return []
    return [
        f"{name}.{key}"
        for name in scene.file.zones
        for key, applies in {
            "count": True,
            "per_m2": scene.file.ground,
            "over_limit": name in scene.limits,
        }.items()
        if applies
    ]


def _cells(outcome: Result | Failure) -> dict[str, Any]:
    record = outcome.record()
    zones = {
        f"{name}.{key}": value
        for name, zone in record.get("zones", {}).items()
        for key, value in zone.items()
    }
    return record | zones | {"notes": "; ".join(record.get("notes", []))}


def _rounded(column: str, value: float | None) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "OVER" if value else "no"
    decimals = 0 if column == "frame" else 1 if column.endswith("count") else 2
    return f"{value:.{decimals}f}"


def _printable(line: str) -> str:
    """A name's control characters are spelled out, and never reach the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line.rstrip()) + "\n"

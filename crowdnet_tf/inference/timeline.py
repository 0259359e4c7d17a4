"""The plot of count over time."""

import warnings
from pathlib import Path

import numpy as np

from crowdnet_tf.inference.result import Result

_MOST_POINTS = 4096
_MOST_ZONES = 8

# A name in a script that the font lacks is drawn as boxes, which is no cause for a warning per letter.
warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")


class Timeline:
    """Counts of one video. A long one is merged into stretches that keep their peak, so memory is flat."""

    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []  # time_s, whole count, zones' counts, zones' over-limit flags
        self._zone_names: list[str] = []
        self._frames_per_row = 1
        self._frames = 0

    def add(self, result: Result) -> None:
        self._zone_names = list(result.zones)
        zones = result.zones.values()
        row = [result.time_s, result.count, *(z.count for z in zones), *(bool(z.over_limit) for z in zones)]
        if self._frames % self._frames_per_row:
            self._rows[-1] = np.maximum(self._rows[-1], np.array(row, float))
        else:
            if len(self._rows) == _MOST_POINTS:
                self._rows = list(np.maximum(self._rows[::2], self._rows[1::2]))
                self._frames_per_row *= 2
            self._rows.append(np.array(row, float))
        self._frames += 1

    def save(self, path: Path, title: str) -> None:
        from matplotlib.figure import Figure

        time_s, whole, *columns = np.transpose(self._rows)
        counts, over_limit = columns[: len(self._zone_names)], columns[len(self._zone_names) :]
        unit, unit_s = (
            ("hours", 3600) if time_s[-1] > 7200 else ("minutes", 60) if time_s[-1] > 300 else ("seconds", 1)
        )
        time = time_s / unit_s
        figure = Figure(figsize=(10, 4), layout="constrained")
        axes = figure.subplots()
        marker = "." if len(time) < 50 else ""
        shown: list[tuple[object, str]] = [
            (axes.plot(time, whole, color="black", marker=marker)[0], "everyone")
        ]
        busiest = sorted(
            range(len(counts)), key=lambda i: (over_limit[i].any(), counts[i].max()), reverse=True
        )
        for zone in sorted(busiest[:_MOST_ZONES]):
            name = self._zone_names[zone]
            (line,) = axes.plot(time, counts[zone], marker=marker)
            shown.append((line, name))
            if over_limit[zone].any():
                over = over_limit[zone] > 0
                band = axes.fill_between(time, counts[zone], where=over, color=line.get_color(), alpha=0.25)
                shown.append((band, f"{name} over its limit"))
        if counts:
            legend = figure.legend(*zip(*shown, strict=True), loc="outside right upper", frameon=False)
            for text in legend.get_texts():
                text.set_parse_math(False)
        peaks = f" (peak of each {self._frames_per_row} frames)" if self._frames_per_row > 1 else ""
        axes.set(xlabel=unit, ylabel=f"people{peaks}", ylim=(0, max(1.08 * whole.max(), 1)))
        axes.set_title(title.encode(errors="replace").decode(), loc="left", parse_math=False)
        axes.grid(alpha=0.3)
        figure.savefig(path, dpi=110)

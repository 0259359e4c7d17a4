"""An evaluation as a table for people, a CSV of images and a plot."""

import csv
import json
from pathlib import Path
from typing import Any

from crowdnet_tf.csv_text import csv_text
from crowdnet_tf.inference.evaluation import GAME_LEVELS, Evaluation


def report_table(report: dict[str, Any]) -> str:
    """`report` is `Evaluation.summary()` with what `crowdnet evaluate` adds to it."""
    source = f" ({report['perspective']})" if report["perspective"] else ""
    lines = [
        "{weights} on {dataset}, {split} split, {images} images, {input}".format(**report) + source,
        "",
        "MAE   {mae:8.2f}  (95% interval {mae_interval[0]:.2f} to {mae_interval[1]:.2f})".format(**report),
        f"RMSE  {report['rmse']:8.2f}",
        f"Bias  {report['bias']:+8.2f}",
        *(f"GAME {level}{error:8.2f}" for level, error in enumerate(report["game"]) if level),
    ]
    if report["baseline_mae"] is not None:
        lines += ["", f"Always guessing the training mean: MAE {report['baseline_mae']:.2f}"]
    lines += _breakdown("People", report["by_crowd_size"])
    if "by_scene" in report:
        lines += _breakdown("Scene", report["by_scene"])
        lines.append(f"Mean of these MAEs: {report['mean_scene_mae']:.2f}")
    return "\n".join(lines)


def write_report(evaluation: Evaluation, report: dict[str, Any], folder: Path) -> None:
    """Write evaluation.json, evaluation.csv and evaluation.png."""
    (folder / "evaluation.json").write_text(json.dumps(report, indent=2) + "\n")
    with (folder / "evaluation.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        games = [f"game{level}" for level in range(1, GAME_LEVELS)]
        table.writerow(["image", "scene", "true", "predicted", "error", *games])
        for row in evaluation.rows:
            names = csv_text(row.name), csv_text(row.scene or "")
            table.writerow([*names, row.true, row.predicted, row.error, *row.game[1:]])
    _plot(evaluation, folder / "evaluation.png")


def _breakdown(title: str, parts: dict[str, dict[str, float]]) -> list[str]:
    width = max(map(len, [title, *parts]))
    figures = "{images:8d}{mae:9.2f}{rmse:9.2f}{bias:+9.2f}"
    header = f"{title:{width}}{'Images':>8}{'MAE':>9}{'RMSE':>9}{'Bias':>9}"
    return ["", header, *(name.ljust(width) + figures.format(**part) for name, part in parts.items())]


def _plot(evaluation: Evaluation, path: Path) -> None:
    from matplotlib.figure import Figure

    true, predicted = [row.true for row in evaluation.rows], [row.predicted for row in evaluation.rows]
    limits = (0, 1.05 * max(1, *true, *predicted))
    figure = Figure(figsize=(5.5, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(limits, limits, color="0.7", linewidth=1)
    axes.scatter(true, predicted, s=14, alpha=0.7, clip_on=False)
    title = f"{evaluation.images} images, MAE {evaluation.mae:.2f}, bias {evaluation.bias:+.2f}"
    axes.set(xlim=limits, ylim=limits, xlabel="Labelled people", ylabel="Counted people", title=title)
    figure.savefig(path, dpi=130)

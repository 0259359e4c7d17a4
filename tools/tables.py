"""Trains and scores the runs that tables.toml declares, and prints our figures beside the papers'.

python tools/tables.py full    # the papers' backbones and recipes; needs a GPU
python tools/tables.py small --steps 2000 --results mine.json    # the light backbone, with equal steps
python tools/tables.py small --print-only
"""

import json
import logging
import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import click

from crowdnet_tf.cli.options import data_option
from crowdnet_tf.data.datasets import PUBLIC_SETS, Dataset, open_dataset
from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.inference.protocols import evaluate_weights
from crowdnet_tf.markdown import markdown_table
from crowdnet_tf.training.recipes import paper, read_settings

logger = logging.getLogger("crowdnet_tf.tables")

PLAN = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
_KEPT = ("images", "mae", "rmse", "bias", "mae_interval", "perspective", "by_scene", "mean_scene_mae")

Record = dict[str, Any]


class Run(NamedTuple):
    name: str
    dataset: str
    seed: int = 0

    def __str__(self) -> str:
        return f"{self.dataset}/{self.name}/seed-{self.seed}"

    @property
    def is_given_map(self) -> bool:
        declared = PLAN["runs"][self.name]
        return declared["model"] in ("ecan", "pgcnet") and "penet" not in declared


def declared_runs(scale: str) -> list[Run]:
    if scale == "full":
        return list(dict.fromkeys(run for title in PLAN["tables"] for run, _ in _paper_rows(title)))
    small = PLAN["small"]
    runs = [Run(name, small["dataset"]) for name in small["against"]]
    return runs + [runs[0]._replace(seed=seed) for seed in small["seeds"][1:]]


def _paper_rows(title: str) -> list[tuple[Run, list[float]]]:
    rows = PLAN["tables"][title].items()
    return [(Run(name, dataset), figures) for name, sets in rows for dataset, figures in sets.items()]


class Trainer:
    """Makes runs at one scale. `settings` override the recipe, and a run's own override those."""

    def __init__(self, scale: str, settings: Record, data: Path, folder: Path) -> None:
        self._full, self._settings, self._data, self._folder = scale == "full", settings, data, folder
        self._datasets: dict[str, Dataset | None] = {}

    def _open(self, name: str) -> Dataset | None:
        if name not in self._datasets:
            try:
                dataset = open_dataset(name if name in PUBLIC_SETS else self._data / name, self._data)
                dataset.samples("all")
            except CrowdnetError as error:
                logger.warning("Skipping the runs that need %s. %s", name, error)
                dataset = None
            self._datasets[name] = dataset
        return self._datasets[name]

    def score(self, run: Run) -> Record | None:
        """Train or resume the run, and score its test split. None where its data is missing."""
        settings = self._arguments(run)
        dataset = self._open(run.dataset)
        pretrains = "penet" in settings and settings.get("penet_steps") != 0
        if not dataset or (pretrains and not self._open(settings.get("penet_dataset") or run.dataset)):
            return None
        folds = [self._train(run, dataset, number) for number in range(1, dataset.folds + 1)]
        source = settings.get("perspective", "auto") if run.is_given_map else "auto"
        report = evaluate_weights(str(self._folder / str(run)), dataset, "test", perspective=source)[1]
        record = {key: report[key] for key in _KEPT if report.get(key) is not None}
        record |= {key: folds[0][key] for key in ("steps", "precision", "penet") if key in folds[0]}
        record["collapsed"] = any(fold["collapsed"] for fold in folds)
        return record | {"minutes": sum(fold["minutes"] for fold in folds)}

    def _arguments(self, run: Run) -> Record:
        scale = {"recipe": "paper", "backbone": "vgg16"} if self._full else {"backbone": "mobilenetv4"}
        own = PLAN["datasets"].get(run.dataset, {}) | PLAN["runs"][run.name]
        return scale | self._settings | own | {"seed": run.seed}

    def _train(self, run: Run, dataset: Dataset, fold: int) -> Record:
        from crowdnet_tf.training.run import train  # isort: skip

        import keras

        def folder_of(run: Run) -> Path:
            return self._folder / str(run) / (f"fold-{fold}" if dataset.folds > 1 else "")

        settings = self._arguments(run)
        model, start, epochs = (
            settings.pop("model"),
            settings.pop("start", None),
            settings.pop("epochs", None),
        )
        if start and self._full:
            self._train(run._replace(name=start), dataset, fold)
            settings["weights"] = folder_of(run._replace(name=start))
        if epochs:
            images = len(dataset.fold(fold).samples("train"))
            settings = paper("pgcnet", images, False).model_dump() | {"steps": epochs * images} | settings
        keras.backend.clear_session()
        return train(model, dataset.fold(fold), folder_of(run), data=self._data, **settings)


def _figures(values: Sequence[float], digits: int = 1) -> str:
    return " / ".join(f"{value:.{digits}f}" for value in values)


def _ours(record: Record | None, figures: int = 2) -> str:
    if record is None:
        return "not run"
    values = [record["mae"], record["rmse"]]
    if figures > 2:
        values = [*(scene["mae"] for scene in record["by_scene"].values()), record["mean_scene_mae"]]
    elif figures == 1:
        values = [record.get("mean_scene_mae", record["mae"])]
    return _figures(values) + " (collapsed)" * record["collapsed"]


def _by_input(title: str, header: list[str], rows: dict[Run, list[str]], records: Record) -> Iterator[str]:
    """A map fitted to an image's labels tells about its answer, so the two kinds never share a table."""
    for given_map in (False, True):
        if runs := [run for run in rows if run.is_given_map == given_map]:
            sources = sorted({records.get(str(run), {}).get("perspective", "") for run in runs} - {""})
            kind = ", ".join(["given map" if given_map else "image only", *sources])
            yield f"### {title} ({kind})\n\n{markdown_table(header, [rows[run] for run in runs])}"


def full_tables(records: Record) -> Iterator[str]:
    for title in PLAN["tables"]:
        rows = {
            run: [run.name, run.dataset, _ours(records.get(str(run)), len(figures)), _figures(figures)]
            for run, figures in _paper_rows(title)
        }
        most = max(len(figures) for _, figures in _paper_rows(title))
        unit = {1: "MAE", 2: "MAE / RMSE"}.get(most, "MAE of each scene / mean")
        yield from _by_input(title, ["Run", "Data set", f"Ours: {unit}", "Paper"], rows, records)


def small_tables(records: Record) -> Iterator[str]:
    runs, against = declared_runs("small"), PLAN["small"]["against"]
    maes = {
        name: [records[str(r)]["mae"] for r in runs if r.name == name and str(r) in records]
        for name in against
    }
    repeats = maes[runs[0].name]
    spread = max(repeats) - min(repeats) if len(repeats) == len(PLAN["small"]["seeds"]) else None
    published = dict(row for title in reversed(PLAN["tables"]) for row in _paper_rows(title))
    rows = {}
    for run in sorted(runs, key=lambda run: list(against).index(run.name)):
        other, comparison = against[run.name], ["", ""]
        if maes[run.name] and maes.get(other):
            gap = mean(maes[run.name]) - mean(maes[other])
            verdict = "unknown" if spread is None else "yes" if abs(gap) > spread else "no"
            comparison = [f"{gap:+.1f} against {other}", verdict]
        ours, theirs = _ours(records.get(str(run))), _figures(published.get(run, []))
        rows[run] = [run.name, str(run.seed), ours, *comparison, theirs]
    header = ["Run", "Seed", "Ours: MAE / RMSE", "MAE difference", "Exceeds the spread", "Paper, full size"]
    yield from _by_input(f"Light backbone on {runs[0].dataset}", header, rows, records)
    if spread is not None:
        yield f"{runs[0].name}'s MAE spreads by {spread:.1f} over its seeds; differences are from their mean."


def penet_table(records: Record) -> str:
    declared = PLAN["penet"]
    phases = records.get(str(Run(declared["run"], declared["dataset"])), {}).get("penet", {})
    rows = []
    for phase, figures in declared["phases"].items():
        ours = [
            _figures([phases[phase][f"{kind}mae"], phases[phase][f"{kind}rmse"]], 3) if phases else "not run"
            for kind in ("", "mean_map_")
        ]
        rows.append([phase.replace("_", " "), *ours, _figures(figures, 3)])
    header = ["Phase", "Ours: MAE / RMSE", "Always the mean map", "Paper"]
    return f"### PENet's maps on held-out images of {declared['dataset']}\n\n{markdown_table(header, rows)}"


@click.command(help=__doc__.replace("\n\n", "\n\n\b\n"))
@click.argument("scale", type=click.Choice(["full", "small"]))
@data_option
@click.option("--steps", type=click.IntRange(min=1), help="Steps of every run.  [default: as in --results]")
@click.option("--config", type=click.Path(exists=True, path_type=Path), help="Settings, as for train.")
@click.option("--only", multiple=True, type=click.Choice(list(PLAN["runs"])), help="May be repeated.")
@click.option("--out", type=click.Path(path_type=Path), help="For the runs.  [default: runs/tables-SCALE]")
@click.option("--results", type=click.Path(path_type=Path), help="[default: results/tables-SCALE.json]")
@click.option("--print-only", is_flag=True, help="Train nothing.")
def main(scale: str, data: Path | None, steps: int | None, only: tuple[str, ...], **options: Any) -> None:
    results = options["results"] or Path(f"results/tables-{scale}.json")
    try:
        settings = (read_settings(options["config"]) if options["config"] else {}) | (
            {"steps": steps, "minutes": None} if steps else {}
        )
        stored = json.loads(results.read_text()) if results.exists() else {"settings": settings, "runs": {}}
        if settings and settings != stored["settings"]:
            raise CrowdnetError(f"{results} holds runs with {stored['settings']}. Give another --results.")
        if scale == "small" and "steps" not in stored["settings"] and not options["print_only"]:
            raise CrowdnetError("The small scale needs --steps.")
        data = data or Path(os.environ.get("CROWDNET_DATA") or "data")
        trainer = Trainer(scale, stored["settings"], data, options["out"] or Path(f"runs/tables-{scale}"))
        for run in [] if options["print_only"] else declared_runs(scale):
            if (
                str(run) not in stored["runs"]
                and run.name in (only or PLAN["runs"])
                and (record := trainer.score(run))
            ):
                stored["runs"][str(run)] = record
                _write(stored, results)
    except CrowdnetError as error:
        raise click.UsageError(str(error)) from error
    tables = full_tables if scale == "full" else small_tables
    click.echo("\n\n".join([*tables(stored["runs"]), penet_table(stored["runs"])]))


def _write(stored: Record, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    partial.write_text(json.dumps(stored, indent=1) + "\n")
    partial.replace(path)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("crowdnet_tf").setLevel(logging.INFO)
    main()

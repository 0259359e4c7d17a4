import json
from dataclasses import replace

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import crowdnet_tf
from crowdnet_tf import CrowdnetError
from crowdnet_tf.cli.train import _report
from crowdnet_tf.data.crops import Crops
from crowdnet_tf.models.files import load_model, save_model
from crowdnet_tf.training import loop, validation
from crowdnet_tf.training.run import train
from crowdnet_tf.training.validation import newest_is_best
from tests.miniatures import miniature
from tests.training.runs import TINY, dataset_of, dots, dots_dataset

FITTING = {"crop_px": "whole", "scale_range": (1, 1), "stretch": 0, "vary_camera": False, "empty_share": 0}


@pytest.mark.parametrize("seed", range(3))
def test_four_images_are_fitted_to_a_tenth(tmp_path, seed):
    dataset = dots_dataset()
    settings = TINY | FITTING | {"steps": 300, "batch_size": 4, "learning_rate": 3e-3, "seed": seed}
    assert not train("can", dataset, tmp_path, **settings)["collapsed"]
    counter = crowdnet_tf.load(tmp_path)
    errors = [counter(s.pixels()).count / len(s.points_xy) - 1 for s in dataset.samples("train")]
    assert np.abs(errors).mean() < 0.1


@pytest.mark.parametrize(
    ("error_at_step", "kept"),
    [
        ({1: 20}, True),
        ({1: 20, 2: 20.9}, True),
        ({1: 20, 2: 21.1}, False),
        ({1: 20, 2: 20.9, 3: 21.5}, False),
        ({0: 20, 1: 20.1}, False),
        ({0: 20, 1: 19.9}, True),
    ],
)
def test_a_near_tie_goes_to_the_later_model_unless_the_other_is_the_start(error_at_step, kept):
    history = [{"step": step, "regional_error": error} for step, error in error_at_step.items()]
    assert newest_is_best(history) == kept


def test_keep_last_keeps_a_model_that_is_no_better_than_its_start(tmp_path):
    save_model(miniature("can"), tmp_path / "start.keras")
    idle = {"weights": tmp_path / "start.keras", "learning_rate": 1e-30, "steps": 1, "keep": "last"}
    metrics = train("can", dots_dataset(), tmp_path / "run", **idle, crop_px=32, batch_size=2)
    assert metrics["best"]["regional_error"] == metrics["before"]["regional_error"]
    assert metrics["best"]["step"] == 1
    assert not (tmp_path / "run" / "last.keras").exists()


def test_a_last_model_that_loses_to_its_start_is_saved_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "newest_is_best", lambda history: len(history) == 1)
    save_model(miniature("can"), tmp_path / "start.keras")
    settings = {"steps": 3, "validations": 1, "learning_rate": 0.02, "crop_px": 32, "precision": "float32"}
    run, held_out = tmp_path / "run", dots(9)
    metrics = train(
        "can", dataset_of([dots(0)], [held_out]), run, weights=tmp_path / "start.keras", **settings
    )
    assert abs(metrics["history"][0]["bias"] - metrics["history"][1]["bias"]) > 0.01
    assert f"{metrics['history'][1]['mae']:.2f} at the end" in _report(metrics)
    assert _report(metrics).endswith(f"{run} keeps the start.")
    for weights, record in zip((run, run / "last.keras"), metrics["history"], strict=True):
        count = crowdnet_tf.load(weights, precision="float32")(held_out.pixels()).count
        assert count - len(held_out.points_xy) == pytest.approx(record["bias"], abs=1e-3)


def test_a_run_keeps_its_best_model_and_logs_and_is_never_overwritten(tmp_path):
    held_out = dots(9)
    dataset = dataset_of([dots(0), dots(1, (7, 9)), dots(2, (377, 683))], [held_out])
    settings = TINY | {"steps": 6, "validations": 3, "learning_rate": 0.02}
    metrics = train("can", dataset, tmp_path, **settings)
    assert metrics["best"]["regional_error"] <= 1.05 * min(r["regional_error"] for r in metrics["history"])
    count = crowdnet_tf.load(tmp_path, precision="float32")(held_out.pixels()).count
    assert count - len(held_out.points_xy) == pytest.approx(metrics["best"]["bias"], abs=1e-3)
    assert json.loads((tmp_path / "settings.json").read_text())["learning_rate"] == 0.02
    tags = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()["tensors"]
    assert {"counting/loss", "validation/mae", "validation/rmse", "density/9"} <= set(tags)

    saved = (tmp_path / "model.keras").read_bytes()
    assert train("can", dataset, tmp_path, **settings) == metrics
    with pytest.raises(CrowdnetError, match="steps 6, not 7"):
        train("can", dataset, tmp_path, **settings | {"steps": 7})
    assert (tmp_path / "model.keras").read_bytes() == saved


@pytest.mark.parametrize("name", ["model.keras", "last.keras"])
def test_a_folder_with_someone_elses_model_is_refused(tmp_path, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(CrowdnetError, match="overwrite"):
        train("can", dots_dataset(), tmp_path, **TINY)


@pytest.mark.parametrize(
    ("precision", "optimizer"),
    [("mixed_float16", "adamw"), ("mixed_bfloat16", "adamw"), ("mixed_float16", "soap")],
)
def test_mixed_precision_trains_and_saves_float32(tmp_path, precision, optimizer):
    settings = TINY | FITTING | {"steps": 40, "validations": 4, "learning_rate": 3e-3, "precision": precision}
    history = train("can", dots_dataset(), tmp_path, optimizer=optimizer, **settings)["history"]
    assert history[-1]["mae"] < history[0]["mae"]
    assert {variable.dtype for variable in load_model(tmp_path).weights} == {"float32"}


@pytest.mark.parametrize("architecture", ["ecan", "pgcnet", "can-concat"])
def test_the_papers_recipe_trains_on_mixed_sizes(tmp_path, architecture):
    dataset = dataset_of([dots(0), dots(1, (37, 53))])
    settings = {key: TINY[key] for key in ("imagenet", "width", "steps", "precision")}
    metrics = train(
        architecture, dataset, tmp_path, recipe="paper", pgc_blocks=1, learning_rate=1e-3, **settings
    )
    assert len({record["mae"] for record in metrics["history"]}) == 3
    assert metrics.get("perspective") == (None if architecture == "can-concat" else "own")


def test_a_nan_stops_the_run_and_spares_the_last_checkpoint(tmp_path, monkeypatch):
    sound = Crops.batch

    def poisoned(self, step, *shard):
        batch = sound(self, step, *shard)
        return batch | {"density": batch["density"] * np.nan} if step == 3 else batch

    monkeypatch.setattr(Crops, "batch", poisoned)
    with pytest.raises(CrowdnetError, match="NaN or infinity at step 3"):
        train("csrnet", dots_dataset(), tmp_path, **TINY | {"steps": 6, "validations": 3})
    assert all(np.isfinite(array).all() for array in load_model(tmp_path).get_weights())
    monkeypatch.undo()
    assert train("csrnet", dots_dataset(), tmp_path, **TINY | {"steps": 6, "validations": 3})["steps"] == 6


def test_collapsed_and_slow_runs_say_so(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(loop, "_SLOW_RUN_HOURS", 0)
    monkeypatch.setattr(loop.logger.parent, "propagate", True)
    nobody = replace(dots(0), points_xy=np.zeros((0, 2), "float32"))
    settings = TINY | {"steps": 30, "learning_rate": 0.1}
    assert train("csrnet", dataset_of([nobody], [dots(1)]), tmp_path, **settings)["collapsed"]
    assert "collapsed" in caplog.text
    assert "--backbone mobilenetv4" in caplog.text


def test_fine_tuning_reports_the_error_before_and_never_ends_worse(tmp_path):
    save_model(miniature("can", "vgg16"), tmp_path / "start.keras")
    start = crowdnet_tf.load(tmp_path / "start.keras", precision="float32")
    settings = {"crop_px": 32, "minutes": 0.02, "validations": 2, "precision": "float32"}
    metrics = train(
        "can", dataset_of([dots(0)]), tmp_path / "run", weights=tmp_path / "start.keras", **settings
    )
    assert metrics["before"]["bias"] == pytest.approx(
        start(dots(0).pixels()).count - len(dots(0).points_xy), abs=1e-3
    )
    assert metrics["best"]["regional_error"] <= metrics["before"]["regional_error"]
    with pytest.raises(CrowdnetError, match="is on vgg16"):
        train(
            "can", dots_dataset(), tmp_path / "other", weights=tmp_path / "start.keras", backbone="resnet101"
        )


def test_folds_train_in_one_call(tmp_path):
    dataset = replace(dots_dataset(), folds=2)
    folds = train("csrnet", dataset, tmp_path, **TINY)["folds"]
    assert [fold["run"] for fold in folds] == [str(tmp_path / "fold-1"), str(tmp_path / "fold-2")]
    assert folds[0]["best"]["mean_count"] != folds[1]["best"]["mean_count"]

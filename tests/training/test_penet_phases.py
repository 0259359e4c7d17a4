import numpy as np
import pytest

from crowdnet_tf.models.files import load_model, needs_perspective
from crowdnet_tf.training.loop import Loop
from crowdnet_tf.training.run import train
from crowdnet_tf.training.stepper import Stepper
from tests.training.runs import TINY, dots_dataset

SETTINGS = TINY | {"pgc_blocks": 1, "penet_width": 1 / 16, "penet_steps": 4}


def parts_of(model):
    penet = model.get_layer("penet")
    parts = {part.name: part.get_weights() for part in penet.layers}
    return parts | {
        "counter": [w for layer in model.layers if layer is not penet for w in layer.get_weights()]
    }


@pytest.mark.parametrize(
    ("settings", "last_phase"),
    [
        ({"penet": "frozen"}, {"counter"}),
        ({"penet": "joint"}, {"counter", "image_encoder"}),
        ({"penet": "joint", "perspective_weight": 0, "weight_decay": 0}, {"counter", "image_encoder"}),
    ],
)
def test_each_phase_changes_exactly_its_own_weights(tmp_path, monkeypatch, settings, last_phase):
    changed, run_stage = [], Loop._run_stage

    def watched(self, *args):
        before = parts_of(self._model)
        run_stage(self, *args)
        after = parts_of(self._model)
        changed.append({name for name in before if not all(map(np.array_equal, before[name], after[name]))})

    monkeypatch.setattr(Loop, "_run_stage", watched)
    metrics = train("pgcnet", dots_dataset(), tmp_path, **SETTINGS | settings)
    assert changed == [{"map_encoder", "decoder"}, {"image_encoder"}, last_phase]
    assert 0 < metrics["penet"]["image_to_map"]["mean_map_mae"] < 0.05
    assert not needs_perspective(load_model(tmp_path))


def test_a_run_that_is_stopped_inside_every_phase_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    settings = SETTINGS | {"penet": "joint"}
    train("pgcnet", dots_dataset(), tmp_path / "whole", **settings)
    stops, step = [], Stepper.step

    def stopping_at_the_second(self, rate, clock_s, stopping, number):
        return step(self, rate, clock_s, number == 1, number)

    monkeypatch.setattr(Stepper, "step", stopping_at_the_second)
    while not (tmp_path / "broken/metrics.json").exists():
        try:
            train("pgcnet", dots_dataset(), tmp_path / "broken", **settings)
        except KeyboardInterrupt as stop:
            stops.append(stop)
    assert len(stops) == 3
    for whole, broken in zip(
        *(load_model(tmp_path / run).get_weights() for run in ("whole", "broken")), strict=True
    ):
        np.testing.assert_allclose(broken, whole, atol=1e-6)

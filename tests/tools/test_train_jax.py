import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from crowdnet_tf import load_model
from crowdnet_tf.data.rendered import write_dataset
from crowdnet_tf.training.run import train
from tests.miniatures import miniature
from tests.training.runs import TINY, write_settings

ROOT = Path(__file__).parents[2]


def flat_weights(path):
    return np.concatenate([weights.ravel() for weights in load_model(path).get_weights()])


@pytest.mark.skipif("JAX_PYTHON" not in os.environ, reason="needs a Python with jax and keras in JAX_PYTHON")
def test_jax_ends_with_the_weights_that_tensorflow_does(tmp_path):
    data, start, from_jax = tmp_path / "data", tmp_path / "start.keras", tmp_path / "jax.keras"
    write_dataset(data, 6, (96, 128))
    miniature("can").save(start)
    settings = {"steps": 8, "crop_px": 64, "learning_rate": 1e-3}
    config = write_settings(tmp_path / "settings.toml", **settings)

    train("can", data, tmp_path / "run", weights=start, **TINY | settings)
    options = {"model": "can", "dataset": data, "weights": start, "config": config, "out": from_jax}
    subprocess.run(
        [os.environ["JAX_PYTHON"], "tools/train_jax.py", *(f"--{k}={v}" for k, v in options.items())],
        cwd=ROOT,
        env=os.environ | {"KERAS_BACKEND": "jax", "PYTHONPATH": str(ROOT)},
        check=True,
    )

    expected = flat_weights(tmp_path / "run")
    moved = np.linalg.norm(expected - flat_weights(start))
    assert np.linalg.norm(flat_weights(from_jax) - expected) < 0.02 * moved

import crowdnet_tf.runtime  # noqa: F401  # isort: skip

import keras
import numpy as np
import pytest

from crowdnet_tf import layers
from tools.check_float16 import CASES, TOLERANCE, compare


def test_the_cases_cover_every_layer():
    assert {type(make()).__name__ for make, _ in CASES.values()} == set(layers.__all__)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", TOLERANCE), ("bfloat16", 0.02)])
def test_mixed_precision_is_close_to_float32(case, dtype, tolerance):
    keras.utils.set_random_seed(0)
    found = compare(case, f"mixed_{dtype}")
    assert found.dtype == ("float32" if case == "Density" else dtype)
    assert found.error < tolerance
    assert found.gradients_finite


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_a_keras_file_gives_the_same_layer(case, policy, tmp_path):
    make, arrays = CASES[case]
    inputs = [keras.Input((None, None, array.shape[-1])) for array in arrays]
    model = keras.Model(inputs, make(dtype=policy)(*inputs))
    random = np.random.default_rng(0)
    model.set_weights([weight + random.normal(0, 0.1, weight.shape) for weight in model.get_weights()])
    model.save(tmp_path / "layer.keras")
    loaded = keras.saving.load_model(tmp_path / "layer.keras")
    output = model(arrays)
    assert output.shape.is_compatible_with(model.output_shape)
    assert loaded.layers[-1].get_config() == model.layers[-1].get_config()
    np.testing.assert_array_equal(loaded(arrays), output)

import numpy as np
from click.testing import CliRunner

from crowdnet_tf.models.files import load_model, save_model
from tests.miniatures import miniature
from tools.average import main


def test_the_mean_of_two_models_is_saved_and_overwrites_nothing(tmp_path):
    model, (low, high, mean) = miniature("can"), (tmp_path / f"{name}.keras" for name in "abc")
    weights = model.get_weights()
    for path, shift in ((low, -1), (high, 3)):
        model.set_weights([array + shift for array in weights])
        save_model(model, path)
    assert CliRunner().invoke(main, [str(low), str(high), "--out", str(mean)]).exit_code == 0
    for found, array in zip(load_model(mean).get_weights(), weights, strict=True):
        np.testing.assert_allclose(found, array + 1, atol=1e-6)
    assert "must be a new" in CliRunner().invoke(main, [str(low), "--out", str(mean)]).output

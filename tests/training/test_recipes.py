import pytest

from crowdnet_tf import CrowdnetError
from crowdnet_tf.training.recipes import Recipe, paper, read_settings


def test_paper_recipes_follow_the_papers():
    mixed, fixed, pgcnet = paper("can", 300, False), paper("can", 400, True), paper("pgcnet", 300, True)
    assert (mixed.loss, mixed.crop_px, mixed.optimizer, mixed.batch_size) == ("l2", "quarter", "sgd", 1)
    assert (fixed.optimizer, fixed.weight_decay, fixed.batch_size) == ("adamw", 0, 32)
    assert (pgcnet.learning_rate, pgcnet.momentum, pgcnet.weight_decay) == (1e-7, 0.95, 5e-4)
    assert (pgcnet.crop_px, pgcnet.sigma_px, pgcnet.steps) == ("whole", 0.5, 300 * 300)


def test_the_rate_warms_up_and_then_falls_to_nothing():
    rates = [Recipe(learning_rate=1).rate_at(share) for share in (0, 0.03, 0.5, 1)]
    assert rates == pytest.approx([0.01, 1, 0.5, 0], abs=0.005)


def test_a_file_from_notepad_overrides_settings(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_bytes(b'\xef\xbb\xbfSteps = 7\r\n\r\nwindow_px = "None"\r\nblock_weights = {2 = 1.5}\r\n')
    recipe = Recipe().updated(read_settings(path))
    assert (recipe.steps, recipe.window_px, recipe.block_weights) == (7, None, {2: 1.5})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stepz = 1", "stepz"),
        ("steps = -1", "greater than 0"),
        ("learning_rate = 0,1", "line 1"),
        ("blur_size = 4", "odd"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    path = tmp_path / "settings.toml"
    path.write_text(text)
    with pytest.raises(CrowdnetError, match=f"settings.toml.*{cause}"):
        read_settings(path)

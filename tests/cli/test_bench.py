import json

from click.testing import CliRunner

from crowdnet_tf.cli import crowdnet
from crowdnet_tf.inference import speed
from tests.miniatures import miniature


def test_bench_times_real_commands_also_for_a_model_that_needs_a_map(tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "PHOTO_HW", (48, 64))
    monkeypatch.setattr(speed, "VIDEO_HW", (36, 64))
    miniature("pgcnet", "vgg16", blocks=1).save(tmp_path / "model.keras")
    result = CliRunner().invoke(crowdnet, ["bench", f"--weights={tmp_path}", "--images=10", "--format=json"])
    figures = json.loads(result.stdout)
    assert "TensorFlow" in figures["machine"]
    for name in ("first_count_s", "folder_images_per_s", "video_frames_per_s", "one_image_ms"):
        assert figures[name] > 0


def test_wrong_weights_are_refused():
    result = CliRunner().invoke(crowdnet, ["bench", "--weights", "missing.keras"])
    assert result.exit_code == 2
    assert "No model at missing.keras" in result.stderr

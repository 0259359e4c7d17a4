import av
import numpy as np
import pytest

from crowdnet_tf.inference.video import VideoWriter
from tests.inference.footage import numbered, times_in


def test_written_video_keeps_times_and_colours_at_any_size(tmp_path):
    with VideoWriter(tmp_path / "out.mp4") as video:
        for time_s, size_hw in [(0, (37, 51)), (0.03, (37, 51)), (2.5, (80, 90)), (2.5, (37, 51))]:
            video.write(np.full((*size_hw, 3), (200, 40, 90), np.uint8), time_s)
    assert times_in(tmp_path / "out.mp4") == pytest.approx([0, 0.03, 2.5, 2.5], abs=1e-3)
    with av.open(tmp_path / "out.mp4") as container:
        assert container.streams.video[0].frames == 4
        pixels = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    assert pixels.shape == (4, 38, 52, 3)
    assert np.abs(pixels - np.array([200, 40, 90])).max() < 6


def test_video_that_was_never_closed_plays(tmp_path):
    with VideoWriter(tmp_path / "out.mp4") as video:
        for number in range(200):
            video.write(numbered(number), number / 25)
        assert len(times_in(tmp_path / "out.mp4")) >= 100

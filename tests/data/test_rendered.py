import numpy as np
import pytest

from crowdnet_tf.data.datasets import open_dataset
from crowdnet_tf.data.rendered import random_camera, render_scene, write_dataset
from tests.geometry.cameras import SIZE_HW, Pinhole


@pytest.mark.parametrize("size_hw", [(7, 9), (121, 67), (96, 400)])
@pytest.mark.parametrize("people", [0, 1, 60])
def test_a_scene_has_the_people_asked_for_and_repeats_from_its_seed(size_hw, people):
    sample = render_scene(people, size_hw, people)
    assert sample.image.shape == (*size_hw, 3)
    assert sample.points_xy.shape == (people, 2)
    assert ((sample.points_xy >= 0) & (sample.points_xy < size_hw[::-1])).all()
    np.testing.assert_array_equal(sample.image, render_scene(people, size_hw, people).image)


def test_the_perspective_is_the_cameras_and_a_head_is_painted_at_its_point_at_that_scale():
    camera = random_camera(5, SIZE_HW)
    twin = Pinhole(camera.height_m, camera.pitch_deg, camera.focal_px)
    sample, empty = render_scene(5, SIZE_HW, people=1), render_scene(5, SIZE_HW, people=0)
    x, y = sample.points_xy[0].astype(int)
    px_per_m = twin.focal_px / twin.depth(twin.unproject(sample.points_xy, 1.7), 1.7)[0]
    assert sample.perspective[y, 0] == pytest.approx(px_per_m, rel=0.01)
    painted = np.flatnonzero(np.abs(sample.image[y].astype(int) - empty.image[y]).max(axis=1) > 25)
    assert painted.mean() == pytest.approx(x, abs=2)
    assert np.ptp(painted) == pytest.approx(0.21 * px_per_m, abs=2.5)


def test_a_written_set_reads_back_with_its_heads_and_perspective(tmp_path):
    written = write_dataset(tmp_path, images=4, size_hw=(120, 160), seed=2)
    read = sorted(open_dataset(str(tmp_path)).samples("all"), key=lambda sample: sample.name)
    for before, after in zip(written, read, strict=True):
        np.testing.assert_allclose(after.points_xy, before.points_xy, atol=0.01)
        np.testing.assert_allclose(after.perspective, before.perspective, rtol=0.03)

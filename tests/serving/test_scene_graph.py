import cv2
import numpy as np
import pytest

from crowdnet_tf.data.rendered import random_camera, scene_file
from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.runtime import tf
from crowdnet_tf.serving.scene_graph import SceneGraph


def star(rng, size_hw):
    """A concave polygon that may reach a little beyond the image."""
    angles = (np.arange(9) + rng.uniform(0, 0.9, 9)) * 2 * np.pi / 9 * rng.choice([-1, 1])
    corners = 0.5 + rng.uniform(0.2, 0.8, (9, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    return (corners.clip(-0.04, 1.04) * size_hw[::-1]).tolist()


def camera_scene(*keys, roll_deg=0):
    content = scene_file(random_camera(1, (480, 640)))
    rolled = cv2.transform(
        np.array([content["ground"]["image_px"]]), cv2.getRotationMatrix2D((320, 240), roll_deg, 1)
    )
    content["ground"]["image_px"] = rolled[0].tolist()
    return Scene({key: content[key] for key in keys})


@pytest.mark.parametrize("seed", range(10))
def test_roi_and_zones_are_those_of_a_local_count(seed):
    rng = np.random.default_rng(seed)
    size_hw = tuple(rng.integers(50, 700, 2).tolist())
    height, width = size_hw
    zones = {"star": star(rng, size_hw), "all": [[0, 0], [width, 0], [width, height], [0, height]]}
    scene = Scene({"zones": zones, "roi": star(rng, size_hw) if seed % 3 else None})
    density = rng.random(rng.integers(1, 60, 2), np.float32)
    inside, counts = scene.view(size_hw).measure(density)

    graph = SceneGraph(scene, with_perspective=False)
    np.testing.assert_allclose(
        graph.inside_roi(tf.constant(density), tf.constant(size_hw)), inside, atol=1e-6
    )
    np.testing.assert_allclose(graph.zone_counts(density, tf.constant(size_hw)), list(counts.values()), 1e-5)


@pytest.mark.parametrize(
    ("scene", "size_hw"),
    [
        (camera_scene("people"), (477, 683)),
        (camera_scene("ground"), (480, 640)),
        (camera_scene("ground"), (720, 1280)),
        (camera_scene("ground", "size_wh", roll_deg=8), (480, 640)),
        (camera_scene("ground", "people"), (477, 683)),
    ],
)
def test_perspective_is_that_of_a_local_count(scene, size_hw):
    in_graph = SceneGraph(scene, with_perspective=True).perspective(tf.constant(size_hw))
    np.testing.assert_allclose(in_graph, scene.perspective(size_hw), rtol=0.01, strict=True)


def test_a_perspective_that_depends_on_an_unknown_size_is_refused():
    with pytest.raises(tf.errors.InvalidArgumentError, match="size_wh"):
        SceneGraph(camera_scene("ground"), with_perspective=True).perspective(tf.constant([477, 683]))


@pytest.mark.parametrize(("keys", "size_hw"), [(["zones"], (240, 320)), (["size_wh"], (720, 1280))])
def test_an_image_that_the_scene_does_not_fit_is_refused(keys, size_hw):
    graph = SceneGraph(camera_scene(*keys), with_perspective=False)
    graph.check_fit(tf.zeros([480, 640, 3]))
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{size_hw[1]}x{size_hw[0]}"):
        graph.check_fit(tf.zeros([*size_hw, 3]))

import cv2
import numpy as np
import pytest

from crowdnet_tf.runtime import tf  # isort: skip

import keras

from crowdnet_tf.inference.path import DensityPath
from crowdnet_tf.layers import ImageInput
from tests.miniatures import miniature


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), "uint8")


@pytest.mark.parametrize("size_hw", [(1600, 3304), (40, 1544)])
def test_windows_leave_no_seams(size_hw):
    model, image = miniature("csrnet", "resnet101"), noise(*size_hw)
    np.testing.assert_allclose(DensityPath(model)(image), model(image[None])[0, ..., 0], rtol=1e-3, atol=1e-6)


def test_any_size_counts_with_one_trace():
    path = DensityPath(miniature("can", working_pixels=40_000))
    shapes = [path(noise(*size_hw)).shape for size_hw in [(1, 1), (7, 9), (2, 900), (200, 200), (96, 128)]]
    assert shapes == [(1, 1), (2, 2), (1, 225), (25, 25), (22, 29)]
    assert path._graph.experimental_get_tracing_count() == 1


@pytest.mark.parametrize("columns", [1, 5])
def test_the_map_is_resized_and_its_values_scaled_with_the_image(columns):
    model, image = miniature("pgcnet", "vgg16"), noise(48, 800)
    perspective = np.random.default_rng(0).uniform(5, 80, (4, columns)).astype("float32")
    doubled = {
        "image": cv2.resize(image.astype("float32"), (1600, 96))[None],
        "perspective": 2 * cv2.resize(perspective, (200, 12))[None, ..., None],
    }
    counted = DensityPath(model, scale=2)(image, perspective)
    np.testing.assert_allclose(counted[:, :80], model(doubled)[0, :, :80, 0], rtol=1e-3)
    np.testing.assert_allclose(counted[:, -80:], model(doubled)[0, :, -80:, 0], rtol=1e-3)


def spot_counter(people_per_spot):
    """Counts the cells whose brightest pixel is white, so that spots vanish when they are shrunk too far."""
    image = keras.Input((None, None, 3))
    brightest = keras.layers.MaxPooling2D(8)(ImageInput(working_pixels=128 * 128)(image))
    return DensityPath(
        keras.Model(image, people_per_spot * keras.ops.cast(brightest[..., :1] > 2, "float32"))
    )


@pytest.mark.parametrize(("small_px", "people", "grid"), [(8, 0.125, 16), (4, 0.125, 32), (8, 0.5, 128)])
def test_a_finer_scale_is_taken_only_while_it_finds_more_or_cells_are_crowded(small_px, people, grid):
    image = np.zeros((1024, 1024, 3), "uint8")
    for y, x in np.ndindex(8, 8):
        side = 8 if x % 2 else small_px
        image[128 * y : 128 * y + side, 128 * x : 128 * x + side] = 255
    density = spot_counter(people)(image)
    assert (density.shape[0], tf.reduce_sum(density)) == (grid, 64 * people)

import crowdnet_tf.runtime  # noqa: F401  # isort: skip

import numpy as np
import pytest

from crowdnet_tf.layers import Density, ImageInput, PerspectiveImage


def test_images_are_normalised_as_for_imagenet():
    image = np.random.default_rng(0).integers(0, 256, (2, 5, 7, 3), "uint8")
    expected = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(ImageInput()(image), expected, atol=1e-5)


@pytest.mark.parametrize("level", [0, 100, 255])
def test_a_perspective_map_has_the_range_and_size_of_the_image(level):
    image = ImageInput()(np.full((1, 5, 7, 3), level, "float32"))
    gray = PerspectiveImage()(np.full((1, 3, 1, 1), level, "float32"), image)
    np.testing.assert_allclose(gray, np.mean(image, axis=-1, keepdims=True), atol=0.01)


@pytest.mark.parametrize("activation", ["softplus", "abs"])
def test_densities_are_never_negative_and_merging_keeps_their_sum(activation):
    features = 300 * np.random.default_rng(0).normal(size=(1, 5, 7, 3)).astype("float32")
    plain, merged = Density(activation), Density(activation, merge=2)
    cells = plain(features).numpy()[0, ..., 0]
    merged.build(features.shape)
    merged.set_weights(plain.get_weights())
    assert cells.min() >= 0
    expected = [[cells[i : i + 2, j : j + 2].sum() for j in range(0, 7, 2)] for i in range(0, 5, 2)]
    np.testing.assert_allclose(merged(features)[0, ..., 0], expected, rtol=1e-5)


def test_an_unknown_activation_is_refused():
    with pytest.raises(ValueError, match="'softplus' or 'abs', not 'relu'"):
        Density("relu")

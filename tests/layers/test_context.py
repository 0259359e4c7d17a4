from crowdnet_tf.runtime import tf  # isort: skip

import keras
import numpy as np
import pytest

from crowdnet_tf.layers import ContextPyramid, ContextWeighting
from tests.layers import equations

SIZES = [(13, 22), (7, 31), (6, 6), (5, 3), (2, 9), (1, 1)]


def randomised(layer, random, **shapes):
    layer.build((None, None, None, 4), **shapes)
    layer.set_weights([random.normal(size=weight.shape) for weight in layer.weights])
    return layer


def weights_of(nets):
    return [net.get_weights() for net in nets]


def expected(layer, features, geometry=None):
    scales = equations.scale_features(features, weights_of(layer.scale_nets), layer.bins, layer.window_cells)
    if not isinstance(layer, ContextWeighting):
        return np.dstack([features, *scales])
    return equations.contextual_features(
        features, scales, weights_of(layer.weight_nets), layer.contrast, geometry
    )


@pytest.mark.parametrize("window_cells", [None, 8])
@pytest.mark.parametrize("kind", ["can", "ncont", "concat", "ecan"])
def test_one_graph_follows_the_equations_at_every_size(kind, window_cells):
    random = np.random.default_rng(0)
    if kind == "concat":
        layer = randomised(ContextPyramid(window_cells=window_cells), random)
    else:
        shapes = {"geometry_shape": (None, None, None, 3)} if kind == "ecan" else {}
        layer = ContextWeighting(window_cells=window_cells, contrast=kind != "ncont")
        layer = randomised(layer, random, **shapes)
    channels = [4, 3] if kind == "ecan" else [4]
    graph = tf.function(
        lambda *inputs: layer(*inputs),
        input_signature=[tf.TensorSpec((None, None, None, count)) for count in channels],
        autograph=False,
    )
    for size_hw in SIZES:
        inputs = [random.normal(size=(2, *size_hw, count)).astype("float32") for count in channels]
        wanted = [expected(layer, *image) for image in zip(*inputs, strict=True)]
        np.testing.assert_allclose(graph(*inputs), wanted, atol=1e-4)
    np.testing.assert_allclose(layer(*inputs), wanted, atol=1e-4)


def test_a_window_gives_a_crop_the_context_of_the_paper():
    paper, windowed = (
        randomised(ContextWeighting(window_cells=cells), np.random.default_rng(0)) for cells in (None, 12)
    )
    crop = np.random.default_rng(1).normal(size=(1, 12, 12, 4)).astype("float32")
    np.testing.assert_allclose(windowed(crop), paper(crop), atol=1e-6)


def test_a_window_keeps_distant_features_out():
    layer = randomised(ContextWeighting(window_cells=6), np.random.default_rng(0))
    features = np.random.default_rng(1).normal(size=(1, 6, 36, 4)).astype("float32")
    changed = features.copy()
    changed[:, :, -6:] += 10
    np.testing.assert_allclose(layer(changed)[:, :, :24], layer(features)[:, :, :24], atol=1e-6)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("logit", [-7, -15, -40, -200])
def test_vanishing_weights_leave_values_and_gradients_finite(policy, logit):
    keras.utils.set_random_seed(0)
    layer = ContextWeighting(dtype=policy)
    features = tf.constant(np.random.default_rng(0).exponential(size=(1, 5, 7, 4)), tf.float32)
    layer.build(features.shape)
    for net in layer.weight_nets:
        net.bias.assign(np.full(4, logit))
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.cast(layer(features), tf.float32))
    assert np.isfinite(loss)
    assert all(np.isfinite(gradient).all() for gradient in tape.gradient(loss, layer.trainable_weights))

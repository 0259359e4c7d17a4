from crowdnet_tf.runtime import tf  # isort: skip

import keras
import numpy as np
import pytest

from crowdnet_tf.layers import PerspectiveGuidedConv
from crowdnet_tf.layers.pgc import PERSPECTIVE_UNIT_PX_PER_M, gaussian_basis
from tests.layers import equations

FEATURES = np.random.default_rng(0).normal(size=(2, 15, 22, 3)).astype("float32")
ROWS_PX_PER_M = np.linspace([5, 30], [200, 90], 15, dtype="float32").T[..., None, None]
MAP_PX_PER_M = np.random.default_rng(1).uniform(0, 200, (2, 15, 22, 1)).astype("float32")


def built(blur_size=7, dtype="float32", **parameters):
    keras.utils.set_random_seed(0)
    layer = PerspectiveGuidedConv(4, blur_size, dtype=dtype)
    layer(FEATURES, ROWS_PX_PER_M)
    for name, value in parameters.items():
        getattr(layer, name).assign(value)
    return layer


def gradients(layer, perspective):
    perspective = tf.constant(perspective)
    with tf.GradientTape() as tape:
        tape.watch(perspective)
        loss = tf.reduce_mean(tf.square(tf.cast(layer(FEATURES, perspective), tf.float32)))
    *parameters, of_map = tape.gradient(loss, [layer.alpha, layer.beta, layer.a, layer.p0, perspective])
    return np.array([*parameters, tf.norm(of_map)])


@pytest.mark.parametrize(
    ("size", "tolerance"), [(1, 1e-6), (3, 0.07), (5, 0.07), (7, 0.04), (9, 0.04), (11, 0.04)]
)
def test_every_kernel_in_the_sigma_range_is_rebuilt(size, tolerance):
    sigmas = np.linspace(0, size / 4, 60, dtype="float32")[4:]
    impulses = np.zeros((len(sigmas), size, size, 1), "float32")
    impulses[:, size // 2, size // 2] = 1
    responses = built(size).smooth(
        tf.constant(impulses), np.tile(sigmas[:, None, None, None], (1, size, 1, 1))
    )
    for sigma, response in zip(sigmas, responses, strict=True):
        assert equations.relative_error(response[..., 0], equations.gaussian(sigma, size)) < tolerance, sigma


def test_the_basis_is_four_orthonormal_kernels():
    basis = gaussian_basis(7).reshape(-1, 49)
    np.testing.assert_allclose(basis @ basis.T, np.eye(4), atol=1e-6)


@pytest.mark.parametrize("perspective", [ROWS_PX_PER_M, MAP_PX_PER_M], ids=["rows", "any map"])
def test_the_layer_is_within_4_percent_of_spatially_variant_filtering(perspective):
    parameters = {"alpha": 2.5, "beta": 1.2, "a": 2.0, "p0": 0.125}  # sigma from 0 to 1.75
    layer = built(**parameters)
    layer.conv.bias.assign([0.1, -0.1, 0.2, 0])
    for features, given, output in zip(FEATURES, perspective, layer(FEATURES, perspective), strict=True):
        sigma = equations.blur_map(given[..., 0] / PERSPECTIVE_UNIT_PX_PER_M, **parameters)
        smoothed = equations.variant_filter(features, np.broadcast_to(sigma, features.shape[:2]), 7)
        expected = np.maximum(equations.dilated_conv(smoothed, *layer.conv.get_weights(), rate=2), 0)
        assert equations.relative_error(output, expected) < 0.04


def test_both_paths_agree_also_in_one_graph():
    layer = built()
    specs = [tf.TensorSpec((None, None, None, channels)) for channels in (3, 1)]
    graph = tf.function(lambda *inputs: layer(*inputs), input_signature=specs, autograph=False)
    fast = layer(FEATURES, ROWS_PX_PER_M)
    for call in (layer, graph):
        for columns in (1, 5, 22):
            np.testing.assert_allclose(call(FEATURES, ROWS_PX_PER_M.repeat(columns, 2)), fast, atol=1e-5)
    np.testing.assert_allclose(graph(FEATURES, MAP_PX_PER_M), layer(FEATURES, MAP_PX_PER_M), atol=1e-5)


def test_a_map_of_another_resolution_is_stretched_over_the_features():
    coarse = MAP_PX_PER_M[:, :4, :5]
    fine = np.float32([equations.bilinear(one, 15, 22) for one in coarse])
    layer = built()
    np.testing.assert_allclose(layer(FEATURES, coarse), layer(FEATURES, fine), atol=1e-4)


@pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"p0": 0.5}, {"a": 4.0}, {"p0": 1.5}, {"a": 20.0, "p0": -1.0}],
    ids=["start", "partly at 0", "partly above K/4", "all at 0", "all above K/4"],
)
def test_all_four_parameters_and_the_map_get_finite_nonzero_gradients(policy, parameters):
    for perspective in (ROWS_PX_PER_M, MAP_PX_PER_M):
        found = gradients(built(dtype=policy, **parameters), perspective)
        assert np.isfinite(found).all()
        assert (found != 0).all()


def test_gradients_match_finite_differences():
    layer, step = built(p0=-0.3), 1e-2
    found = gradients(layer, MAP_PX_PER_M)
    for parameter, gradient in zip((layer.alpha, layer.beta, layer.a, layer.p0), found, strict=False):
        start, losses = parameter.numpy(), []
        for value in (start + step, start - step, start):
            parameter.assign(value)
            losses.append(np.square(np.float64(layer(FEATURES, MAP_PX_PER_M))).mean())
        assert gradient == pytest.approx((losses[0] - losses[1]) / (2 * step), rel=0.02)


@pytest.mark.parametrize("size", [0, 4, -3])
def test_an_even_or_empty_kernel_is_refused(size):
    with pytest.raises(ValueError, match="blur_size must be odd"):
        PerspectiveGuidedConv(4, size)

import crowdnet_tf.runtime  # noqa: F401  # isort: skip

from itertools import pairwise

import keras
import numpy as np
import pytest

from crowdnet_tf import CrowdnetError, build_can, build_csrnet, build_ecan
from tests.miniatures import miniature
from tests.models.inputs import density


def convolutions(*channels, size=3):
    return sum(size * size * inputs * outputs + outputs for inputs, outputs in pairwise(channels))


def table_1(decoder_inputs):
    return (
        front_end(3) + convolutions(decoder_inputs, 512, 512, 512, 256, 128, 64) + convolutions(64, 1, size=1)
    )


def front_end(inputs):
    return convolutions(inputs, 64, 64, 128, 128, 256, 256, 256, 512, 512, 512)


def four_nets(inputs):
    return 4 * convolutions(inputs, 512, size=1)


@pytest.mark.parametrize(
    ("build", "options", "parameters"),
    [
        (build_can, {}, table_1(1024) + 2 * four_nets(512)),
        (build_can, {"ablation": "concat"}, table_1(5 * 512) + four_nets(512)),
        (build_ecan, {}, table_1(1024) + four_nets(512) + four_nets(1024) + front_end(1)),
        (build_csrnet, {}, table_1(512)),
    ],
    ids=["can", "concat", "ecan", "csrnet"],
)
def test_vgg_models_have_the_layers_of_the_paper(build, options, parameters):
    model = build(imagenet=None, **options)
    assert model.count_params() == parameters
    rates = [layer.dilation_rate[0] for layer in model.layers if isinstance(layer, keras.layers.Conv2D)]
    assert rates[-16:] == [1] * 10 + [2] * 6


@pytest.mark.parametrize("backbone", ["vgg16", "mobilenetv4", "resnet101"])
@pytest.mark.parametrize("architecture", ["ecan", "pgcnet"])
def test_any_size_gives_one_cell_for_8_pixels_and_the_map_matters(architecture, backbone):
    model = miniature(architecture, backbone, width=1 / 8)
    for height, width in [(1, 1), (7, 9), (65, 40)]:
        found = density(model, (height, width))
        assert found.shape == (1, -(-height // 8), -(-width // 8), 1)
        assert (found >= 0).all()
    upright = density(model)
    np.testing.assert_array_equal(density(model), upright)
    assert not np.allclose(density(model, px_per_m=(150, 10)), upright, rtol=1e-6, atol=0)
    np.testing.assert_allclose(density(model, columns=4), upright, rtol=1e-3)


def test_ncont_differs_from_can_in_its_cue_alone():
    can, ncont = miniature("can", "vgg16"), miniature("can", "vgg16", ablation="ncont")
    ncont.set_weights(can.get_weights())
    assert not np.allclose(density(ncont), density(can), rtol=1e-3)


def test_a_fresh_vgg_decoder_leaves_a_head_in_its_cell_at_about_its_strength():
    keras.utils.set_random_seed(0)
    model = build_csrnet(imagenet=None, width=1 / 4)
    decoder = keras.Model(model.get_layer("decoder_0").input, model.get_layer("decoder_5").output)
    features = np.zeros((1, 9, 9, 128), "float32")
    features[0, 4, 4] = 1
    strength = np.sqrt(np.square(decoder(features)).mean(axis=-1))[0]
    assert np.argwhere(strength).tolist() == [[4, 4]]
    assert 0.3 < strength[4, 4] < 3


def test_unknown_names_are_refused_with_the_known_ones():
    with pytest.raises(CrowdnetError, match="vgg16, mobilenetv4, resnet101, not 'vgg19'"):
        build_can("vgg19")
    with pytest.raises(ValueError, match="'concat' or 'ncont', not 'simple'"):
        build_can(ablation="simple")

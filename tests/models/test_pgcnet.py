import crowdnet_tf.runtime  # noqa: F401  # isort: skip

from itertools import pairwise

import numpy as np
import pytest

from crowdnet_tf import PENet, PerspectiveGuidedConv, build_pgcnet
from crowdnet_tf.models.files import needs_perspective, penet_of
from tests.miniatures import miniature
from tests.models.inputs import density


@pytest.mark.parametrize(("backbone", "blocks"), [("vgg16", 5), ("resnet101", 3)])
def test_the_papers_number_of_blocks_each_see_all_the_earlier_ones(backbone, blocks):
    model = miniature("pgcnet", backbone, blocks=None)
    kernels = [x.conv.kernel.shape for x in model.layers if isinstance(x, PerspectiveGuidedConv)]
    assert len(kernels) == blocks
    assert all(later[2] == earlier[2] + earlier[3] for earlier, later in pairwise(kernels))


def test_no_blocks_is_refused():
    with pytest.raises(ValueError, match="PGCNet is CSRNet"):
        build_pgcnet(blocks=0, imagenet=None, width=1 / 16)


def test_with_penet_the_estimate_takes_the_place_of_the_map():
    model = miniature("pgcnet", "vgg16", penet=True)
    assert not needs_perspective(model)
    before = density(model)
    penet_of(model).decoder.layers[-1].bias.assign([-3.0])
    assert np.abs(density(model) / before - 1).max() > 1e-3


def test_penet_has_the_layers_of_table_11():
    penet = PENet()
    for part, channels in [
        (penet.map_encoder, (1, 64, 128, 256, 512)),
        (penet.image_encoder, (3, 64, 128, 256, 512)),
        (penet.decoder, (512, 256, 128, 64, 1)),
    ]:
        assert part.count_params() == sum(
            9 * inputs * outputs + outputs for inputs, outputs in pairwise(channels)
        )


@pytest.mark.parametrize(
    ("size_hw", "grid_hw"), [((7, 9), (1, 2)), ((377, 683), (48, 86)), ((131, 128), (17, 16))]
)
def test_penet_gives_the_row_means_of_a_map_of_any_size(size_hw, grid_hw):
    penet, image = PENet(1 / 16), np.random.default_rng(0).normal(size=(1, *size_hw, 3)).astype("float32")
    estimate = penet.estimate(image)
    assert estimate.shape == penet.reconstruct(estimate).shape == (1, *grid_hw, 1)
    np.testing.assert_allclose(penet(image), np.mean(estimate, axis=2, keepdims=True), rtol=1e-5)

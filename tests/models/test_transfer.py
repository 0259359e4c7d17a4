import crowdnet_tf.runtime  # noqa: F401  # isort: skip

import numpy as np
import pytest

from crowdnet_tf.models.transfer import transfer_weights
from tests.miniatures import miniature
from tests.models.inputs import density


def as_if_trained(model):
    random = np.random.default_rng(1)
    for weight in model.weights:
        moves_from_zero = weight.name in ("bias", "beta")
        change = random.uniform(0.8, 1.2, weight.shape)
        weight.assign(weight.numpy() + change - 1 if moves_from_zero else weight.numpy() * change)
    return model


@pytest.mark.parametrize(
    ("source_kind", "target_kind", "backbone"),
    [
        *(("csrnet", "pgcnet", backbone) for backbone in ("vgg16", "mobilenetv4", "resnet101")),
        ("can", "ecan", "vgg16"),
        ("can", "ecan", "mobilenetv4"),
        ("csrnet", "can", "vgg16"),
    ],
)
def test_the_larger_network_starts_by_counting_as_the_smaller(source_kind, target_kind, backbone):
    source, target = as_if_trained(miniature(source_kind, backbone)), miniature(target_kind, backbone)
    assert not np.allclose(density(target), density(source), rtol=1e-2)
    transfer_weights(source, target)
    np.testing.assert_allclose(density(target), density(source), rtol=1e-4)


def test_ecans_geometry_branch_starts_from_the_trained_front_end():
    source, target = as_if_trained(miniature("can", "vgg16")), miniature("ecan", "vgg16")
    transfer_weights(source, target)
    first, last = (source.get_layer(f"backbone_features_{index}").kernel.numpy() for index in (0, 21))
    np.testing.assert_allclose(target.get_layer("geometry_features_0").kernel, first.mean(2, keepdims=True))
    np.testing.assert_array_equal(target.get_layer("geometry_features_21").kernel, last)

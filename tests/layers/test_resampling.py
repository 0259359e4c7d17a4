import crowdnet_tf.runtime  # noqa: F401  # isort: skip

import cv2
import numpy as np
import pytest
from keras import ops

from crowdnet_tf.layers.resampling import UpsampleAdd, stretch


@pytest.mark.parametrize("seed", range(10))
def test_stretching_is_opencvs_bilinear_resize(seed):
    random = np.random.default_rng(seed)
    height, width, *old_hw = random.integers(1, 20, 4).tolist()
    maps = random.normal(size=(*old_hw, 3)).astype("float32")
    stretched = stretch(ops.convert_to_tensor(maps[None]), height, width)
    np.testing.assert_allclose(stretched[0], cv2.resize(maps, (width, height)), atol=1e-4)


@pytest.mark.parametrize("size_hw", [(1, 1), (5, 8), (6, 3)])
def test_each_coarse_cell_is_added_to_the_four_that_it_covers(size_hw):
    fine = np.random.default_rng(0).normal(size=(2, *size_hw, 3)).astype("float32")
    coarse = fine[:, ::2, ::2] + 1
    doubled = coarse.repeat(2, 1).repeat(2, 2)[:, : size_hw[0], : size_hw[1]]
    np.testing.assert_array_equal(UpsampleAdd()(fine, coarse), fine + doubled)

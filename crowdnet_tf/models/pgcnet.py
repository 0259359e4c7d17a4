"""PGCNet of Yan et al., "Perspective-Guided Convolution Networks for Crowd Counting" (ICCV 2019)."""

from dataclasses import replace
from typing import Any

import keras

from crowdnet_tf.layers import PerspectiveGuidedConv
from crowdnet_tf.layers.resampling import Tensor
from crowdnet_tf.models.can import Trunk
from crowdnet_tf.models.penet import PENet


def build_pgcnet(
    backbone: str = "vgg16",
    *,
    blocks: int | None = None,
    blur_size: int = 7,
    penet: PENet | None = None,
    **options: Any,
) -> keras.Model:
    """CSRNet followed by PGC blocks, each of which concatenates its input and output.

    Args:
        backbone, options: Those of `Trunk`.
        blocks: How many. The default is the paper's: five, or three on ResNet.
        blur_size: K of `PerspectiveGuidedConv`.
        penet: With one, the model takes an image alone. Without, it takes what `build_ecan` does.

    Example:
        model = build_pgcnet("mobilenetv4", penet=PENet(width=0.25))
    """
    trunk = Trunk(backbone, **options)
    on_resnet = backbone == "resnet101"
    if blocks is None:
        blocks = 3 if on_resnet else 5
    if blocks < 1:
        raise ValueError(f"blocks must be at least 1, not {blocks}; without any, PGCNet is CSRNet")
    if penet is None:
        perspective = trunk.add_perspective_input()
    else:
        penet.name = "penet"
        perspective = penet(trunk.image)

    def with_blocks(x: Tensor) -> Tensor:
        for index in range(blocks):
            filters = trunk.convs.channels(trunk.backbone.pgc_filters)
            start = keras.initializers.RandomNormal(0, 0.01)
            pgc = PerspectiveGuidedConv(filters, blur_size, kernel_initializer=start, name=f"pgc_{index}")
            x = keras.layers.Concatenate(name=f"pgc_{index}_join")([x, pgc(x, perspective)])
        return x

    if on_resnet:  # section 5.3.3 puts the blocks before the reducing convolutions
        return trunk.finish(
            trunk.decode(replace(trunk.features, deep=with_blocks(trunk.features.deep))), "pgcnet"
        )
    return trunk.finish(with_blocks(trunk.decode(trunk.features)), "pgcnet")

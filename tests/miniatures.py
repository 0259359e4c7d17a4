"""Tiny networks with random weights."""

import crowdnet_tf.runtime  # isort: skip

import keras

import crowdnet_tf


def miniature(architecture, backbone="mobilenetv4", penet=False, **options):
    keras.utils.set_random_seed(0)
    options = {"imagenet": None, "width": 1 / 16, **options}
    if architecture == "pgcnet":
        options = {"blocks": 2, "penet": crowdnet_tf.PENet(1 / 16) if penet else None, **options}
    model = getattr(crowdnet_tf, f"build_{architecture}")(backbone, **options)
    # Fresh heads give nearly constant maps and fresh dilated kernels have one tap, which would hide mistakes.
    for layer in model.layers:
        if layer.name == "density" or isinstance(layer, crowdnet_tf.PerspectiveGuidedConv):
            kernel = getattr(layer, "conv", layer).kernel
            kernel.assign(kernel * 20)
        elif getattr(layer, "dilation_rate", None) == (2, 2):
            layer.kernel.assign(keras.initializers.HeNormal()(layer.kernel.shape))
    return model

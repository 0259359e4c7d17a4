import numpy as np

from crowdnet_tf.models.files import needs_perspective


def density(model, size_hw=(43, 61), px_per_m=(10, 150), columns=1):
    """The model's output for a fixed image, and for a map that runs from the top value to the bottom one."""
    image = np.random.default_rng(0).uniform(0, 255, (1, *size_hw, 3)).astype("float32")
    perspective = np.linspace(*px_per_m, 9, dtype="float32").reshape(1, 9, 1, 1).repeat(columns, 2)
    return model({"image": image, "perspective": perspective} if needs_perspective(model) else image).numpy()

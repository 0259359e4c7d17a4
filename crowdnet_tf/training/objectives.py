"""What training minimises. An objective maps a batch to one loss a crop."""

from typing import Any

import keras
from keras import ops

from crowdnet_tf.layers.resampling import Tensor
from crowdnet_tf.models.files import needs_perspective
from crowdnet_tf.models.penet import FULL_SCALE_PX_PER_M
from crowdnet_tf.training.losses import block_loss, damping, l2_loss, poisson_loss
from crowdnet_tf.training.recipes import Recipe
from crowdnet_tf.training.soap import Soap


class CountingObjective(keras.layers.Layer):
    """The recipe's loss on the density map, inside the mask."""

    def __init__(self, model: keras.Model, recipe: Recipe) -> None:
        super().__init__(dtype="float32")
        self.model, self.recipe = model, recipe
        self.built = True

    def call(self, batch: dict[str, Tensor], training: bool = True) -> Tensor:
        image = ops.cast(batch["image"], "float32")
        inputs = (
            {"image": image, "perspective": batch["perspective"]} if needs_perspective(self.model) else image
        )
        return self.density_loss(batch, self.model(inputs, training=training))

    def density_loss(self, batch: dict[str, Tensor], density: Tensor) -> Tensor:
        target, predicted = batch["density"] * batch["mask"], density * batch["mask"]
        cell_loss = poisson_loss if self.recipe.loss == "poisson" else l2_loss
        loss = cell_loss(target, predicted) + block_loss(target, predicted, self.recipe.block_weights)
        return loss * damping(target, self.recipe.crowd_damping)


class JointObjective(CountingObjective):
    """PGCNet's "Ours B" where maps exist: the counting loss plus the error of PENet's map."""

    def __init__(self, model: keras.Model, recipe: Recipe) -> None:
        super().__init__(keras.Model(model.input, [model.output, model.get_layer("penet").output]), recipe)

    def call(self, batch: dict[str, Tensor], training: bool = True) -> Tensor:
        density, perspective = self.model(ops.cast(batch["image"], "float32"), training=training)
        perspective_loss = self.recipe.perspective_weight * _perspective_loss(batch, perspective)
        return self.density_loss(batch, density) + perspective_loss


class PerspectiveObjective(keras.layers.Layer):
    """PENet's first two phases (Eq. 8 and 9 of the PGCNet paper)."""

    def __init__(self, model: keras.Model, from_image: bool) -> None:
        super().__init__(dtype="float32")
        self.normalise, self.penet = model.get_layer("normalised"), model.get_layer("penet")
        self.from_image = from_image
        self.built = True

    def call(self, batch: dict[str, Tensor], training: bool = True) -> Tensor:
        if self.from_image:
            return _perspective_loss(batch, self.penet.estimate(self.normalise(batch["image"])))
        return _perspective_loss(
            batch, self.penet.reconstruct(batch["perspective"] * ops.ones_like(batch["mask"]))
        )


def _perspective_loss(batch: dict[str, Tensor], estimated: Tensor) -> Tensor:
    weight = batch["mask"] / FULL_SCALE_PX_PER_M
    return l2_loss(batch["perspective"] * weight, estimated * weight)


def needs_maps(model: keras.Model, recipe: Recipe) -> bool:
    """Whether `counting_objective` reads perspective maps."""
    return needs_perspective(model) or (recipe.penet == "joint" and recipe.perspective_weight > 0)


def counting_objective(model: keras.Model, recipe: Recipe) -> CountingObjective:
    """The objective of a run's last stage, with any PENet in its third phase."""
    if not recipe.penet:
        return CountingObjective(model, recipe)
    model.get_layer("penet").set_phase(recipe.penet)
    return (JointObjective if needs_maps(model, recipe) else CountingObjective)(model, recipe)


def make_optimizer(recipe: Recipe, replicas: int = 1) -> keras.optimizers.Optimizer:
    """Each of `replicas` clips an equal share of the gradient."""
    clip_norm = recipe.clip_norm and recipe.clip_norm / replicas
    shared: dict[str, Any] = {"learning_rate": recipe.learning_rate, "global_clipnorm": clip_norm}
    if recipe.optimizer == "sgd":
        return keras.optimizers.SGD(momentum=recipe.momentum, weight_decay=recipe.weight_decay, **shared)
    kind = Soap if recipe.optimizer == "soap" else keras.optimizers.AdamW
    optimizer = kind(beta_1=recipe.momentum, beta_2=0.99, weight_decay=recipe.weight_decay, **shared)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "alpha", "^a$", "p0"])
    return optimizer

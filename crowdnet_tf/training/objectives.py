"""What training minimises. An objective maps a batch to one loss a crop, on any Keras backend."""

import keras
from keras import ops

from crowdnet_tf.layers.resampling import Tensor
from crowdnet_tf.training.losses import block_loss, l2_loss, poisson_loss
from crowdnet_tf.training.recipes import Recipe


class CountingObjective(keras.layers.Layer):
    """The recipe's loss on the density map, inside the mask."""

    def __init__(self, model: keras.Model, recipe: Recipe) -> None:
        super().__init__(dtype="float32")
        self.model, self.recipe = model, recipe
        self.built = True

    def call(self, batch: dict[str, Tensor], training: bool = True) -> Tensor:
        image = ops.cast(batch["image"], "float32")
        inputs = {"image": image, "perspective": batch["perspective"]} if len(self.model.inputs) > 1 else image
        return self.density_loss(batch, self.model(inputs, training=training))

    def density_loss(self, batch: dict[str, Tensor], density: Tensor) -> Tensor:
        target, predicted = batch["density"] * batch["mask"], density * batch["mask"]
        cell_loss = poisson_loss if self.recipe.loss == "poisson" else l2_loss
        return cell_loss(target, predicted) + block_loss(target, predicted, self.recipe.block_weights)


def make_optimizer(recipe: Recipe) -> keras.optimizers.Optimizer:
    shared = {"learning_rate": recipe.learning_rate, "global_clipnorm": recipe.clip_norm}
    if recipe.optimizer == "sgd":
        return keras.optimizers.SGD(momentum=recipe.momentum, weight_decay=recipe.weight_decay, **shared)
    optimizer = keras.optimizers.AdamW(
        beta_1=recipe.momentum, beta_2=0.99, weight_decay=recipe.weight_decay, **shared
    )
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma", "alpha", "^a$", "p0"])
    return optimizer

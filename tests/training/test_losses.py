import numpy as np
import pytest
from scipy.special import kl_div

from crowdnet_tf.runtime import tf
from crowdnet_tf.training.losses import block_loss, l2_loss, poisson_loss
from crowdnet_tf.training.objectives import CountingObjective
from crowdnet_tf.training.recipes import Recipe


@pytest.mark.parametrize("seed", range(3))
def test_losses_equal_their_formulas_on_odd_maps(seed):
    target, predicted = np.random.default_rng(seed).uniform(0, 2, (2, 3, 5, 7, 1)).astype("float32")
    error = predicted - target
    blocks = sum(np.abs(error[:, y : y + 4, x : x + 4].sum(axis=(1, 2, 3))) for y in (0, 4) for x in (0, 4))
    np.testing.assert_allclose(l2_loss(target, predicted), (error**2).sum(axis=(1, 2, 3)) / 2, rtol=1e-5)
    np.testing.assert_allclose(
        poisson_loss(target, predicted), kl_div(target, predicted).sum(axis=(1, 2, 3)), rtol=1e-4
    )
    np.testing.assert_allclose(
        block_loss(target, predicted, {4: 0.5, 32: 2}),
        blocks / 2 + 2 * np.abs(error.sum(axis=(1, 2, 3))),
        rtol=1e-4,
    )


@pytest.mark.parametrize("heads", [0.0, 3.0])
def test_gradients_are_finite_where_nothing_is_predicted(heads):
    target, predicted = tf.fill((1, 3, 3, 1), heads), tf.Variable(tf.zeros((1, 3, 3, 1)))
    with tf.GradientTape() as tape:
        loss = (
            poisson_loss(target, predicted)
            + l2_loss(target, predicted)
            + block_loss(target, predicted, {2: 1})
        )
    assert np.isfinite(loss).all()
    assert np.isfinite(tape.gradient(loss, predicted)).all()


@pytest.mark.parametrize(("power", "weights"), [(0, [1, 1, 1]), (0.5, [1, 1 / 2, 1 / 4])])
def test_damping_weighs_each_crop_by_the_people_inside_its_mask(power, weights):
    density = np.array([[0, 9], [75, 9], [375, 9]], "float32").reshape(3, 1, 2, 1)
    batch = {"density": density, "mask": np.float32([[1], [0]])}
    objective = CountingObjective(None, Recipe(loss="l2", block_weights={}, crowd_damping=power))
    np.testing.assert_allclose(objective.density_loss(batch, density + 2), np.multiply(2, weights), rtol=1e-6)

import keras
import numpy as np
import pytest

from crowdnet_tf.runtime import tf
from crowdnet_tf.training.soap import Soap


def stepper(optimizer, start):
    """A variable, and a function that applies a gradient to it."""
    variable = keras.Variable(start, dtype="float32")
    optimizer.build([variable])
    apply = tf.function(lambda gradient: optimizer.apply([gradient], [variable]), autograph=False)
    return variable, lambda gradient: apply(np.reshape(gradient, start.shape).astype("float32"))


def brute_force(kernel, gradients, rate):
    """Adam on the flattened kernel, turned by the Kronecker product of the two eigenbases."""
    left = right = momentum = velocity = 0
    turn = np.eye(kernel.size)
    for step, gradient in enumerate(gradients, 1):
        left, right = 0.99 * left + gradient @ gradient.T, 0.99 * right + gradient.T @ gradient
        momentum = 0.9 * momentum + 0.1 * gradient.ravel()
        velocity = 0.99 * velocity + 0.01 * (turn.T @ gradient.ravel()) ** 2
        adam = turn.T @ momentum / (1 - 0.9**step) / np.sqrt(velocity / (1 - 0.99**step))
        factor = np.clip(np.sqrt(np.mean(kernel**2)) / 0.07, 0.5, 8)
        kernel = kernel - rate * factor * (turn @ adam).reshape(kernel.shape)
        if step in (1, 11, 41):
            turn = np.kron(np.linalg.eigh(left)[1], np.linalg.eigh(right)[1])
    return kernel


@pytest.mark.parametrize(
    ("shape", "size"),
    [((4, 4), 0.01), ((2, 1, 2, 4), 0.2), ((2, 2, 4, 1), 3)],
    ids=["dense", "conv", "depthwise"],
)
def test_steps_match_the_formula(shape, size):
    rng = np.random.default_rng(len(shape))
    start, gradients = rng.normal(0, size, (4, 4)), rng.normal(0, 1, (50, 4, 4)) * [1, 2, 4, 8]
    kernel, apply = stepper(Soap(learning_rate=1e-3), start.reshape(shape))
    for gradient in gradients:
        apply(gradient)
    expected = brute_force(start, gradients, 1e-3)
    assert np.linalg.norm(kernel.numpy().reshape(4, 4) - expected) < 1e-3 * np.linalg.norm(expected - start)


def test_a_bias_moves_as_under_adam():
    gradients = np.random.default_rng(0).normal(0, 1, (20, 5))
    ends = []
    for kind in (Soap, keras.optimizers.Adam):
        bias, apply = stepper(kind(learning_rate=0.01, beta_2=0.99), np.zeros(5))
        for gradient in gradients:
            apply(gradient)
        ends.append(bias.numpy())
    np.testing.assert_allclose(*ends, atol=1e-6)


def test_a_kernel_without_gradient_stays_where_it_is():
    kernel, apply = stepper(Soap(learning_rate=0.01), np.ones((3, 2)))
    for _ in range(12):
        apply(np.zeros((3, 2)))
    np.testing.assert_array_equal(kernel.numpy(), 1)

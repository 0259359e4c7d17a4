import pytest


@pytest.fixture(autouse=True, scope="session")
def tensorflow_started():
    """So that a command run in this process cannot change the threads of the tests that follow."""
    from crowdnet_tf.runtime import tf

    tf.constant(0)

"""Real processes: signals, several devices and several workers all end with one device's weights."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from click.testing import CliRunner

from crowdnet_tf.cli import crowdnet
from crowdnet_tf.data.rendered import write_dataset
from crowdnet_tf.models.files import load_model
from tests.training.runs import write_settings

TWO_DEVICES = """
import sys
from crowdnet_tf.runtime import tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
from crowdnet_tf.training import run
run.default_strategy = lambda: tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
from crowdnet_tf.cli import main
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    write_dataset(folder / "data", images=5, size_hw=(96, 128))
    # SGD does not magnify rounding as Adam does. The clip is low enough to act on every step.
    settings = {"optimizer": "sgd", "learning_rate": 2e-3, "clip_norm": 0.5, "steps": 150, "batch_size": 4}
    config = write_settings(folder / "settings.toml", **settings)
    arguments = ["train", "--model", "can", "--dataset", str(folder / "data"), "--config", config, "--out"]
    assert CliRunner().invoke(crowdnet, [*arguments, str(folder / "run")]).exit_code == 0
    return arguments, load_model(folder / "run").get_weights()


@pytest.fixture
def launch(job, tmp_path):
    with ExitStack() as stack:

        def start(program=("-m", "crowdnet_tf"), **environment):
            command = [sys.executable, *program, *job[0], str(tmp_path)]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(command, env=os.environ | environment, **pipes))
            stack.callback(process.kill)
            return process

        yield start


def wait_for_checkpoint(run, process):
    while not (run / "checkpoint.npz").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def finish(process):
    out, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return out, errors


def assert_same_weights(run, job):
    for got, expected in zip(load_model(run).get_weights(), job[1], strict=True):
        np.testing.assert_allclose(got, expected, atol=2e-4)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes(job, launch, tmp_path, stop):
    process = launch()
    wait_for_checkpoint(tmp_path, process)
    process.send_signal(stop)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == (130 if stop == signal.SIGINT else -9)
    assert all(line.startswith(("Training", "Stopped")) for line in errors.splitlines()), errors
    assert not (tmp_path / "metrics.json").exists()
    assert CliRunner().invoke(crowdnet, [*job[0], str(tmp_path)]).exit_code == 0
    assert_same_weights(tmp_path, job)


def test_two_logical_devices(job, launch, tmp_path):
    finish(launch(("-c", TWO_DEVICES)))
    assert_same_weights(tmp_path, job)


def test_two_workers_resume_after_one_is_killed(job, launch, tmp_path):
    def workers():
        with (
            socket.create_server(("127.0.0.1", 0)) as first,
            socket.create_server(("127.0.0.1", 0)) as second,
        ):
            cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
        tasks = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in range(2)]
        return [launch(TF_CONFIG=json.dumps(task)) for task in tasks]

    chief, other = workers()
    wait_for_checkpoint(tmp_path, chief)
    other.kill()
    assert "Traceback" not in chief.communicate(timeout=120)[1]
    assert chief.returncode != 0
    assert not (tmp_path / "metrics.json").exists()

    (chief_out, chief_errors), (other_out, _) = map(finish, workers())
    assert "Resuming" in chief_errors
    assert "MAE" in chief_out
    assert other_out == ""
    assert_same_weights(tmp_path, job)

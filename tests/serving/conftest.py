from functools import cache

import pytest

from crowdnet_tf.data.rendered import random_camera, scene_file
from crowdnet_tf.geometry.scene import Scene
from crowdnet_tf.inference.local import LocalCounter
from crowdnet_tf.serving.export import export_model
from tests.miniatures import miniature
from tests.serving.processes import best_server

KINDS = {
    "can": ("can", "vgg16", {}),  # the shipped model stands for mobilenetv4
    "csrnet": ("csrnet", "vgg16", {}),
    "ecan": ("ecan", "vgg16", {}),
    "gate": ("ecan", "vgg16", {}),
    "pgcnet": ("pgcnet", "resnet101", {"penet": False}),
    "pgcnet-penet": ("pgcnet", "vgg16", {"penet": True}),
}


@pytest.fixture(scope="session")
def gate_scene():
    roi = [[3, 5], [150, 11], [140, 115], [70, 90], [9, 118]]
    return Scene(scene_file(random_camera(0, (120, 160))) | {"roi": roi})


@pytest.fixture(scope="session")
def models_root(tmp_path_factory):
    return tmp_path_factory.mktemp("saved_models")


@pytest.fixture(scope="session")
def exported(models_root, gate_scene):
    """From a name in KINDS to its local counter and the folder of its export. `gate` has a fixed scene."""

    @cache
    def export(name):
        architecture, backbone, options = KINDS[name]
        model = miniature(architecture, backbone, **options)
        return LocalCounter(model), export_model(
            model, models_root / name, gate_scene if name == "gate" else None
        )

    return export


@pytest.fixture(scope="session")
def server_url(exported, models_root, tmp_path_factory):
    names = ["can", "ecan", "gate"]
    for name in names:
        exported(name)
    with best_server(models_root, names, tmp_path_factory.mktemp("config")) as (_, url):
        yield url

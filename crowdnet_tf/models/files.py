"""Model files, and what can be asked of a loaded model."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import keras

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.layers import Density, ImageInput
from crowdnet_tf.models.penet import PENet

SHIPPED = Path(__file__).with_name("shipped")
MODEL_FILE = "model.keras"


def model_path(weights: str | Path | None) -> Path:
    """The file behind a shipped model's name, a run's folder or a `.keras` path."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.keras"))}
    weights = "can" if weights is None else weights
    if isinstance(weights, str) and weights.lower() in shipped:
        return shipped[weights.lower()]
    path = Path(weights) / MODEL_FILE if Path(weights).is_dir() else Path(weights)
    if not path.is_file():
        raise CrowdnetError(
            f"No model at {path}. Give a run's folder, a .keras file or one of: {', '.join(shipped)}."
        )
    return path


def load_model(weights: str | Path | None = None, precision: str = "float32") -> keras.Model:
    """A Keras model that computes under the dtype policy named `precision`."""
    path = model_path(weights)
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise CrowdnetError(f"{path} is not a whole .keras file. Give a model that `crowdnet train` wrote.")
    try:
        model = keras.saving.load_model(path, compile=False)
    except Exception as error:  # Keras passes on whatever zipfile, json and h5py raise
        cause = str(error).strip().partition("\n")[0][:200]
        raise CrowdnetError(f"{path} is damaged, or not a crowdnet_tf model: {cause}") from error
    if not any(isinstance(layer, ImageInput) for layer in model.layers):
        raise CrowdnetError(f"{path} is not a counting model. Give one that `crowdnet train` wrote.")
    return set_precision(model, precision)


def save_model(model: keras.Model, path: Path) -> None:
    """Write a `.keras` file that appears whole or not at all."""
    partial = path.with_name(f".partial-{path.name}")
    model.save(partial)
    partial.replace(path)


def set_precision(model: keras.Model, precision: str) -> keras.Model:
    """Change the dtype policy in place. Weights, densities and perspective maps stay float32."""
    outputs = [part.decoder.layers[-1] for part in _all_layers(model) if isinstance(part, PENet)]
    for layer in _all_layers(model):
        if not isinstance(layer, Density) and layer not in outputs:
            layer.dtype_policy = precision
    return model


def with_precision(model: keras.Model, precision: str) -> keras.Model:
    """A copy under another dtype policy."""
    copy = type(model).from_config(model.get_config())
    copy.set_weights(model.get_weights())
    return set_precision(copy, precision)


def _all_layers(model: keras.Model) -> Iterator[keras.layers.Layer]:
    for layer in model.layers:
        yield layer
        yield from _all_layers(layer) if isinstance(layer, keras.Model) else layer._flatten_layers(False)


def needs_perspective(model: keras.Model) -> bool:
    return len(model.inputs) > 1


def penet_of(model: keras.Model) -> PENet | None:
    return next((layer for layer in model.layers if isinstance(layer, PENet)), None)


def architecture_and_backbone(model: keras.Model) -> tuple[str, str]:
    architecture, _, backbone = model.name.partition(".")
    return architecture, backbone

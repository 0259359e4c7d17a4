"""A run's folder: its settings, results and what resuming needs."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from crowdnet_tf.errors import CrowdnetError
from crowdnet_tf.models.files import MODEL_FILE


@dataclass
class Progress:
    """Where a run stands. `step` and `elapsed_s` count within the stage."""

    stage: int = 0
    step: int = 0
    elapsed_s: float = 0.0
    validations: int = 0
    metrics: dict[str, Any] = field(default_factory=dict)


@dataclass
class Checkpoint:
    progress: Progress
    weights: list[np.ndarray]
    optimizer: list[np.ndarray]


class RunFolder:
    """The files of one run. Each appears whole or not at all, so a kill leaves a run that resumes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = path / MODEL_FILE
        self.last_model = path / "last.keras"
        self.tensorboard = path / "tensorboard"
        self._settings = path / "settings.json"
        self._metrics = path / "metrics.json"
        self._checkpoint = path / "checkpoint.npz"

    def check_is_for(self, settings: dict[str, Any]) -> None:
        """Refuse a folder that holds the work of other settings."""
        if not any(file.exists() for file in (self.model, self.last_model, self._checkpoint, self._metrics)):
            return
        way_out = "Give another --out, or remove the folder."
        if not self._settings.exists():
            raise CrowdnetError(f"{self.path} holds files that a run would overwrite. {way_out}")
        stored = _read_json(self._settings)
        wanted = json.loads(json.dumps(settings))
        changes = [
            f"{key} {stored[key]}, not {new}" for key, new in wanted.items() if stored.get(key, new) != new
        ]
        if changes:
            raise CrowdnetError(f"{self.path} holds a run with {'; '.join(changes)}. {way_out}")

    def write_settings(self, settings: dict[str, Any]) -> None:
        _write_json(self._settings, settings)

    def final_metrics(self) -> dict[str, Any] | None:
        """None until the run has finished."""
        return _read_json(self._metrics) if self._metrics.exists() else None

    def finish(self, metrics: dict[str, Any]) -> None:
        _write_json(self._metrics, metrics)
        self._checkpoint.unlink(missing_ok=True)

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        header = json.dumps({"progress": asdict(checkpoint.progress), "weights": len(checkpoint.weights)})
        partial = self._checkpoint.with_name(".partial-checkpoint.npz")
        np.savez(partial, header, *checkpoint.weights, *checkpoint.optimizer)
        partial.replace(self._checkpoint)

    def read_checkpoint(self) -> Checkpoint | None:
        if not self._checkpoint.exists():
            return None
        try:
            with np.load(self._checkpoint) as file:
                text, *arrays = file.values()
        except Exception as error:  # NumPy passes on whatever zipfile raises
            raise CrowdnetError(
                f"{self._checkpoint} is damaged ({error}). Remove it to start again."
            ) from error
        header = json.loads(str(text))
        return Checkpoint(
            Progress(**header["progress"]), arrays[: header["weights"]], arrays[header["weights"] :]
        )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise CrowdnetError(f"{path} is damaged ({error}). Give another --out.") from error


def _write_json(path: Path, record: dict[str, Any]) -> None:
    partial = path.with_name(f".partial-{path.name}")
    partial.write_text(json.dumps(record, indent=2) + "\n")
    partial.replace(path)

"""Keeps the newest working version of every model in a folder loaded."""

import gc
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crowdnet_tf.serving.protocol import RequestError
from crowdnet_tf.serving.servable import Servable, reason
from crowdnet_tf.serving.versions import model_folders, version_folders

logger = logging.getLogger(__name__)


@dataclass
class _Model:
    live: tuple[int, Servable] | None = None
    state_and_error: dict[int, tuple[str, str]] = field(default_factory=dict)
    last_tried: dict[int, frozenset] = field(default_factory=dict)


class Repository:
    """One thread calls `refresh`; any thread may read."""

    def __init__(self, root: Path, bfloat16: bool = False) -> None:
        self._root = root
        self._bfloat16 = bfloat16
        self._models: dict[str, _Model] = {}

    @property
    def available(self) -> list[str]:
        return [name for name, model in list(self._models.items()) if model.live]

    def refresh(self) -> None:
        """Loads what is new. A version that failed is tried again once its files have changed."""
        for name, folder in model_folders(self._root).items():
            model = self._models.setdefault(name, _Model())
            for number, version_folder in version_folders(folder).items():
                files = _fingerprint(version_folder)
                if model.last_tried.get(number) != files:
                    model.last_tried[number] = files
                    self._load(name, model, number, version_folder)
                    gc.collect()  # the graph of the version that was replaced holds cycles
                if model.live and model.live[0] == number:
                    break

    def live(self, name: str, version: int | None = None) -> tuple[int, Servable]:
        live = self._models[name].live if name in self._models else None
        if live is None or version not in (None, live[0]):
            wanted = f"Latest({name})" if version is None else f"Specific({name}, {version})"
            raise RequestError(f"Servable not found for request: {wanted}", 404)
        return live

    def status(self, name: str, version: int | None = None) -> list[dict[str, Any]]:
        known = self._models[name].state_and_error.copy() if name in self._models else {}
        statuses = [
            {
                "version": str(number),
                "state": state,
                "status": {"error_code": "UNKNOWN" if error else "OK", "error_message": error},
            }
            for number, (state, error) in sorted(known.items(), reverse=True)
            if version in (None, number)
        ]
        if not statuses:
            wanted = "any versions" if version is None else f"version {version}"
            raise RequestError(f"Could not find {wanted} of model {name}", 404)
        return statuses

    def _load(self, name: str, model: _Model, number: int, folder: Path) -> None:
        previous = model.live[0] if model.live else None
        if previous != number:
            model.state_and_error[number] = ("LOADING", "")
        try:
            model.live = (number, Servable(folder, self._bfloat16))
        except Exception as error:  # whatever is wrong with the folder, the live version goes on
            logger.warning("Cannot load %s: %s", folder, reason(error))
            if previous != number:
                model.state_and_error[number] = ("END", reason(error))
            return
        if previous is not None and previous != number:
            model.state_and_error[previous] = ("END", "")
            del model.last_tried[previous]  # it comes back if the newer version is deleted
        model.state_and_error[number] = ("AVAILABLE", "")
        logger.info("Loaded %s, version %d", name, number)


def _fingerprint(folder: Path) -> frozenset:
    stats = {path: path.lstat() for path in folder.rglob("*")}
    return frozenset((path, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items())

"""Training settings. docs/training.md explains each."""

import math
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError, field_validator

from crowdnet_tf.data.crops import CropSettings
from crowdnet_tf.errors import CrowdnetError

_WARM_UP_SHARE = 0.03


class Recipe(CropSettings):
    """Every setting of a run. `practical` and `paper` start from these defaults."""

    # The network
    imagenet: str | None = "imagenet"
    width: PositiveFloat = 1.0
    activation: Literal["softplus", "abs"] = "softplus"
    window_px: PositiveInt | None = 256
    pgc_blocks: PositiveInt | None = None
    blur_size: int = Field(default=7, ge=1, le=15)
    # Perspective
    perspective: str = "auto"
    penet: Literal["frozen", "joint"] | None = None
    penet_width: PositiveFloat = 1.0
    penet_steps: int = Field(default=2000, ge=0)
    penet_dataset: str | None = None
    perspective_weight: NonNegativeFloat = 1.0
    # The loss
    loss: Literal["poisson", "l2"] = "poisson"
    block_weights: dict[PositiveInt, NonNegativeFloat] = Field(default={4: 0.5, 8: 0.5, 32: 0.5})
    crowd_damping: float = Field(default=0.0, ge=0, le=1)
    # The optimiser
    steps: PositiveInt = 20_000
    minutes: PositiveFloat | None = None
    optimizer: Literal["adamw", "soap", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 4e-4
    schedule: Literal["cosine", "constant"] = "cosine"
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 0.05
    clip_norm: PositiveFloat | None = 100.0
    precision: Literal["auto", "float32", "mixed_float16", "mixed_bfloat16"] = "auto"
    validations: PositiveInt = 10
    keep: Literal["best", "last"] = "best"

    @field_validator("*", mode="before")
    @classmethod
    def _none_by_name(cls, value: Any) -> Any:
        """TOML has no null."""
        return None if isinstance(value, str) and value.lower() == "none" else value

    @field_validator("blur_size")
    @classmethod
    def _odd(cls, value: int) -> int:
        if value % 2 == 0:
            raise ValueError("it must be odd")
        return value

    def updated(self, settings: dict[str, Any], origin: object = "Settings") -> Self:
        try:
            return self.model_validate(self.model_dump() | settings)
        except ValidationError as error:
            faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            raise CrowdnetError(f"{origin}: {faults}. docs/training.md lists the settings.") from error

    def share_done(self, step: int, elapsed_s: float) -> float:
        return min(1.0, elapsed_s / (60 * self.minutes) if self.minutes else step / self.steps)

    def rate_at(self, progress: float) -> float:
        """The learning rate once a share `progress` of the run is done."""
        if self.schedule == "constant":
            return self.learning_rate
        warmth = min(1.0, 0.01 + progress / _WARM_UP_SHARE)
        return self.learning_rate * warmth * (1 + math.cos(math.pi * min(progress, 1.0))) / 2


def practical(backbone: str, fine_tuning: bool) -> Recipe:
    settings: dict[str, Any] = {}
    if backbone == "vgg16":
        settings |= {"learning_rate": 1e-4, "batch_size": 4, "validations": 3, "close_up_share": 0}
        # Absolute errors and clipping both mute the densest crops, which in few steps leaves an undercount.
        settings |= {"block_weights": {}, "clip_norm": None}
    if backbone == "mobilenetv4":
        settings |= {"penet_width": 0.25, "fair_hair_share": 0.3, "block_weights": {16: 0.5}}
    if fine_tuning:
        settings |= {"learning_rate": 1e-4, "steps": 2000}
    return Recipe().updated(settings)


def paper(architecture: str, images: int, one_size: bool) -> Recipe:
    """Section 5.1 of the PGCNet paper for that model, and section 3.3 of the CAN paper for the others."""
    settings: dict[str, Any] = {
        "activation": "abs",
        "block_weights": {},
        "clip_norm": None,
        "close_up_share": 0,
        "crowd_emphasis": 0,
        "empty_share": 0,
        "loss": "l2",
        "overhang": 0,
        "scale_range": (1, 1),
        "schedule": "constant",
        "stretch": 0,
        "validations": 100,
        "vary_camera": False,
        "window_px": None,
        "working_pixels": None,
    }
    # The CAN paper gives no rates. It follows CSRNet elsewhere, so SGD has that family's.
    sgd = {"optimizer": "sgd", "batch_size": 1, "learning_rate": 1e-7, "momentum": 0.95, "weight_decay": 5e-4}
    adam = {"batch_size": 32, "learning_rate": 1e-4, "weight_decay": 0}
    if architecture == "pgcnet":
        settings |= sgd | {"crop_px": "whole", "sigma_px": 0.5, "steps": 300 * images}
        settings["penet_steps"] = 500 * images
    else:
        settings |= (adam if one_size else sgd) | {"crop_px": "quarter", "sigma_px": "dataset"}
        settings["steps"] = math.ceil(300 * 8 * images / settings["batch_size"])  # four quarters, mirrored
    return Recipe().updated(settings)


def read_settings(path: Path) -> dict[str, Any]:
    """The settings in a TOML file, checked."""
    try:
        settings = {key.lower(): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except ValueError as error:
        raise CrowdnetError(f"{path} is not UTF-8 TOML, with lines like `steps = 500`: {error}") from error
    Recipe().updated(settings, path)
    return settings

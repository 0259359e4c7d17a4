"""What a source delivers: pictures to count, and failures in their place."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from crowdnet_tf.errors import CrowdnetError


@dataclass(frozen=True)
class Frame:
    """A photo or a frame of video. `pixels()` makes its upright uint8 RGB, in whichever thread calls it."""

    pixels: Callable[[], np.ndarray]
    area_px: int
    number: int | None = None
    time_s: float | None = None


@dataclass(frozen=True)
class Failure:
    """Stands in for the `Result` of an input that could not be counted."""

    source: str
    error: str
    frame: int | None = None
    time_s: float | None = None

    @property
    def count(self) -> NoReturn:
        """Raises the error, so that a loop that ignores failures cannot take one for an empty picture."""
        raise CrowdnetError(self.error)

    def record(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

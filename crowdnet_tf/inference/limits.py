"""Zone limits over video, without flicker."""

import math
from dataclasses import replace

import numpy as np

from crowdnet_tf.inference.result import Result

MEMORY_S = 1.0
RELEASE_SHARE = 0.95


class SteadyLimits:
    """Judges one video's limits on a running mean, which forgets with the time constant `MEMORY_S`.

    A zone that is over its limit stays so until the mean falls to `RELEASE_SHARE` of it.
    Counts are left as they are.
    """

    def __init__(self) -> None:
        self._time_s = 0.0
        self._weight = 0.0
        self._sums: dict[str, np.ndarray] = {}
        self._over: dict[str, bool] = {}

    def apply(self, result: Result) -> Result:
        """The next frame's result, with steady `over_limit` flags."""
        if not result.scene or not result.scene.limits or result.time_s is None:
            return result
        kept = math.exp(-abs(result.time_s - self._time_s) / MEMORY_S)
        self._time_s, self._weight = result.time_s, kept * self._weight + 1
        zones = dict(result.zones)
        for name, limit in result.scene.limits.items():
            zone = zones[name]
            self._sums[name] = kept * self._sums.get(name, 0) + np.array([zone.count, zone.per_m2 or 0])
            means = self._sums[name] / self._weight / (RELEASE_SHARE if self._over.get(name) else 1)
            self._over[name] = limit.passed_by(*means.tolist())
            zones[name] = replace(zone, over_limit=self._over[name])
        return replace(result, zones=zones)

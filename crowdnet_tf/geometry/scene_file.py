"""The keys of a scene file, and the checks that need no image."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self

import shapely
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from crowdnet_tf.errors import CrowdnetError

Point = tuple[float, float]


def _simple(corners: list[Point]) -> list[Point]:
    if not shapely.Polygon(corners).is_valid:
        raise ValueError("the outline crosses itself or has no area; list its corners in order around it")
    return corners


Polygon = Annotated[list[Point], Field(min_length=3), AfterValidator(_simple)]
GroundPoints = Annotated[list[Point], Field(min_length=4, max_length=100)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys_in_any_case(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            raise ValueError(f"expected an object with the keys {', '.join(cls.model_fields)}")
        section = _without_repeats([(str(key).strip().lower(), value) for key, value in section.items()])
        if unknown := section.keys() - cls.model_fields.keys():
            raise ValueError(f"unknown key {min(unknown)!r}; use {', '.join(cls.model_fields)}")
        return section


class Limit(_Section):
    """The most that a zone should hold: people, people per square metre, or both."""

    count: NonNegativeFloat | None = None
    per_m2: NonNegativeFloat | None = None

    def passed_by(self, count: float, per_m2: float | None) -> bool:
        """Whether either value is above its limit."""
        pairs = ((count, self.count), (per_m2, self.per_m2))
        return any(value is not None and most is not None and value > most for value, most in pairs)


class GroundMarks(_Section):
    """Points on the floor, in pixels and in metres."""

    image_px: GroundPoints
    world_m: GroundPoints


class Person(_Section):
    """A standing adult, in pixels."""

    head: Point
    feet: Point

    @model_validator(mode="after")
    def _has_height(self) -> Self:
        if self.head == self.feet:
            raise ValueError("head and feet are the same point; mark someone who is seen from head to foot")
        return self


class SceneFile(_Section):
    """What a scene file holds. Coordinates are pixels (x, y) of the upright image."""

    size_wh: tuple[PositiveInt, PositiveInt] | None = None
    roi: Polygon | None = None
    zones: dict[str, Polygon] = {}
    limits: dict[str, Limit] = {}
    ground: GroundMarks | None = None
    people: list[Person] = []

    @model_validator(mode="after")
    def _limits_can_be_checked(self) -> Self:
        for name, limit in self.limits.items():
            if name not in self.zones:
                raise ValueError(f"the limit {name!r} has no zone; name one of {list(self.zones)}")
            if limit.count is None and limit.per_m2 is None:
                raise ValueError(f"the limit {name!r} is empty; give count or per_m2")
            if limit.per_m2 is not None and self.ground is None:
                raise ValueError(f"the per_m2 limit of {name!r} needs an area; add ground points")
        return self


def parse_scene(content: Any, name: str) -> SceneFile:
    """Check the decoded JSON of the scene called `name`."""
    try:
        return SceneFile.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        cause = fault["msg"].removeprefix("Value error, ")
        raise CrowdnetError(": ".join(filter(None, [name, place, cause])) + ".") from error


def read_scene_json(path: Path) -> Any:
    """The decoded JSON of a scene file."""
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise CrowdnetError(
            f"{path} is not a scene file: {error}. Save it as plain JSON in UTF-8."
        ) from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f"the key {key!r} appears {times} times; give each its own name")
    return dict(pairs)

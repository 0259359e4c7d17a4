"""Rendered pictures with nobody in them. Without them, models see people in texture."""

import cv2
import numpy as np


def render_empty(rng: np.random.Generator, size_hw: tuple[int, int]) -> np.ndarray:
    """uint8 RGB: a flat colour, a gradient or a texture, perhaps with lines, tiles or sensor noise on it."""
    image = _backdrop(rng, size_hw)
    if rng.random() < 0.5:
        for _ in range(rng.integers(1, 4)):
            image = _with_texture(rng, image, cell_px=2 ** rng.uniform(0, 5.5), strength=rng.uniform(5, 70))
    if rng.random() < 0.25:
        image = _tiled(rng, image)
    if rng.random() < 0.25:
        _draw_lines(rng, image)
    if rng.random() < 0.5:
        image = _with_texture(rng, image, cell_px=rng.uniform(1, 2), strength=2 ** rng.uniform(0, 6.5))
    return image


def _colour(rng: np.random.Generator) -> np.ndarray:
    return np.clip(rng.uniform(-40, 295) + rng.normal(0, 40, 3) * rng.integers(2), 0, 255)


def _backdrop(rng: np.random.Generator, size_hw: tuple[int, int]) -> np.ndarray:
    rows, columns = rng.integers(1, 3, 2)
    corners = np.array([[_colour(rng) for _ in range(columns)] for _ in range(rows)], "uint8")
    return cv2.resize(corners, size_hw[::-1])


def _with_texture(rng: np.random.Generator, image: np.ndarray, cell_px: float, strength: float) -> np.ndarray:
    height, width = image.shape[:2]
    shape = (int(height / cell_px) + 1, int(width / cell_px) + 1, rng.choice([1, 3]))
    noise = cv2.resize(strength * rng.standard_normal(shape, "float32"), (width, height))
    return np.clip(image + noise.reshape(height, width, -1), 0, 255).astype("uint8")


def _tiled(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Paving, windows or seats: a grid of boxes, seen at an angle."""
    height, width = image.shape[:2]
    pitch_y, pitch_x = rng.integers(5, 48, 2)
    rows = np.arange(height) % pitch_y < rng.uniform(0.3, 0.95) * pitch_y
    columns = np.arange(width) % pitch_x < rng.uniform(0.3, 0.95) * pitch_x
    tiles = np.where((rows[:, None] & columns)[..., None], image, _colour(rng).astype("uint8"))
    shear = np.eye(2, 3) + rng.normal(0, 0.25, (2, 3))
    return cv2.warpAffine(tiles, shear, (width, height), borderMode=cv2.BORDER_WRAP)


def _draw_lines(rng: np.random.Generator, image: np.ndarray) -> None:
    for x0, y0, x1, y1 in rng.integers(0, max(image.shape), (rng.integers(1, 30), 4)).tolist():
        cv2.line(image, (x0, y0), (x1, y1), _colour(rng).tolist(), int(rng.integers(1, 8)), cv2.LINE_AA)

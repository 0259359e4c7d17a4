"""Makes a picture look as if another camera had taken it."""

import cv2
import numpy as np

_LEVELS = np.linspace(0, 1, 256)[:, None]
_WARMEST_HAIR_LOSS_RGB = np.array([0, 0.35, 0.65])


def vary_camera(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Random exposure, colour, softness, noise and compression, on uint8 RGB."""
    height, width = image.shape[:2]
    if rng.random() < 0.5:
        gray = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        saturation = 0.0 if rng.random() < 0.2 else rng.uniform(0.4, 1.4)
        image = cv2.addWeighted(image, saturation, gray, 1 - saturation, 0)
    if rng.random() < 0.8:
        black, white = rng.uniform(-0.08, 0.16), rng.uniform(0.65, 1.2) * rng.normal(1, 0.06, 3)
        curve = black + (white - black) * _LEVELS ** np.exp(rng.normal(0, 0.22))
        image = cv2.LUT(image, np.clip(255 * curve, 0, 255).astype("uint8")[None])
    if rng.random() < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.5))
    if rng.random() < 0.12:
        noise = np.frombuffer(rng.bytes(image.size), "uint8").reshape(height, width, 3)
        strength = rng.uniform(0.02, 0.14)
        image = cv2.addWeighted(image, 1, noise, strength, -127.5 * strength)
    if rng.random() < 0.2:
        jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(20, 80))])[1]
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return image


def lighten_hair(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Turns dark pixels brown, blond or gray, in patches. They ignore the labels, so they mark no head."""
    patches = (*rng.integers(2, 10, 2), 1)
    brightness = np.maximum(0, rng.uniform(-60, 170, patches))
    colours = brightness * (1 - rng.uniform(0, 1, patches) * _WARMEST_HAIR_LOSS_RGB)
    darkness = 255 * np.exp(-np.square(255 * _LEVELS / rng.uniform(50, 100)))
    shares = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), darkness.astype("uint8"))
    tint = cv2.resize(colours.astype("uint8"), image.shape[1::-1])
    return cv2.add(image, cv2.multiply(tint, cv2.cvtColor(shares, cv2.COLOR_GRAY2RGB), scale=1 / 255))

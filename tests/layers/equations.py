"""The papers' equations in plain NumPy, one cell at a time. Maps are [height, width, channels]."""

from math import ceil, floor

import numpy as np


def average_blocks(x, rows, columns):
    def spans(blocks, size):
        return [slice(floor(i * size / blocks), ceil((i + 1) * size / blocks)) for i in range(blocks)]

    down, across = spans(rows, x.shape[0]), spans(columns, x.shape[1])
    return np.array([[x[r, c].mean(axis=(0, 1)) for c in across] for r in down])


def bilinear(x, height, width):
    for axis, size in enumerate((height, width)):
        old_centres, new_centres = ((np.arange(n) + 0.5) / n for n in (x.shape[axis], size))
        x = np.apply_along_axis(
            lambda line, new, old: np.interp(new, old, line), axis, x, new_centres, old_centres
        )
    return x


def pointwise(x, kernel_and_bias):
    kernel, bias = kernel_and_bias
    return x @ kernel[0, 0] + bias


def scale_features(features, nets, bins, window_cells=None):
    """CAN's Eq. 2."""
    size_hw = features.shape[:2]
    scales = []
    for k, net in zip(bins, nets, strict=True):
        blocks = [ceil(k * side / window_cells) if window_cells else k for side in size_hw]
        scales.append(bilinear(pointwise(average_blocks(features, *blocks), net), *size_hw))
    return scales


def contextual_features(features, scales, nets, contrast=True, geometry=None):
    """CAN's Eq. 3 to 5, and 7."""
    omegas = []
    for scale, net in zip(scales, nets, strict=True):
        cue = scale - features if contrast else scale
        if geometry is not None:
            cue = np.dstack([cue, geometry])
        omegas.append(1 / (1 + np.exp(-pointwise(cue, net))))
    return np.dstack([features, np.average(scales, axis=0, weights=omegas)])


def blur_map(perspective, alpha, beta, a, p0):
    """PGCNet's Eq. 1 and 2."""
    return np.maximum(a * (1 / (1 + np.exp(-alpha * (perspective - beta))) - p0), 0)


def gaussian(sigma, size):
    """PGCNet's Eq. 4, with a sum of 1."""
    offsets = np.arange(size) - size // 2
    line = np.exp(-(offsets**2) / (2 * sigma**2)) if sigma else 1.0 * (offsets == 0)
    return np.outer(line, line) / line.sum() ** 2


def variant_filter(x, sigma_hw, size):
    """PGCNet's Eq. 3, with zeros outside the map."""
    padded = np.pad(x, [(size // 2,) * 2] * 2 + [(0, 0)])
    out = np.empty(x.shape)
    for i, j in np.ndindex(x.shape[:2]):
        out[i, j] = np.tensordot(gaussian(sigma_hw[i, j], size), padded[i : i + size, j : j + size])
    return out


def dilated_conv(x, kernel, bias, rate):
    """PGCNet's Eq. 5, for a 3x3 kernel."""
    padded = np.pad(x, [(rate, rate)] * 2 + [(0, 0)])
    height, width = x.shape[:2]
    return bias + sum(
        padded[i * rate :, j * rate :][:height, :width] @ kernel[i, j] for i, j in np.ndindex(3, 3)
    )


def relative_error(actual, expected):
    return np.linalg.norm(np.asarray(actual) - expected) / np.linalg.norm(expected)

"""Cameras and scene files for tests, with a projection that shares no code with the product."""

import numpy as np

SIZE_HW = (480, 640)


class Pinhole:
    def __init__(self, height_m=7.0, pitch_deg=30.0, focal_px=700.0, roll_deg=0.0):
        self.height_m, self.focal_px = height_m, focal_px
        self.pitch, self.roll = np.radians([pitch_deg, roll_deg])

    def depth(self, points_m, z):
        return points_m[:, 1] * np.cos(self.pitch) + (self.height_m - z) * np.sin(self.pitch)

    def project(self, points_m, z):
        down = (self.height_m - z) * np.cos(self.pitch) - points_m[:, 1] * np.sin(self.pitch)
        on_sensor = (points_m[:, 0] + 1j * down) * self.focal_px / self.depth(points_m, z)
        pixels = on_sensor * np.exp(1j * self.roll) + 320 + 240j
        return np.column_stack([pixels.real, pixels.imag])

    def unproject(self, points_xy, z):
        ray = (np.dot(points_xy, [1, 1j]) - 320 - 240j) * np.exp(-1j * self.roll) / self.focal_px
        depth = (self.height_m - z) / (np.sin(self.pitch) + ray.imag * np.cos(self.pitch))
        ahead = np.cos(self.pitch) - ray.imag * np.sin(self.pitch)
        return np.column_stack([ray.real * depth, ahead * depth])

    def ground(self):
        image_px = np.array([[120, 430], [530, 440], [450, 200], [180, 190]], float)
        return {"image_px": image_px.tolist(), "world_m": self.unproject(image_px, 0).tolist()}

    def people(self):
        feet = np.array([[200, 420], [420, 180], [330, 300]], float)
        heads = self.project(self.unproject(feet, 0), 1.7)
        return [
            {"head": head.tolist(), "feet": foot.tolist()} for head, foot in zip(heads, feet, strict=True)
        ]

    def density(self, near_per_m2, far_per_m2):
        """Heads on a fine lattice, binned into cells; the two densities meet at row 240."""
        points_m = np.mgrid[-25:25:0.04, -8:45:0.04].reshape(2, -1).T
        points_m = points_m[self.depth(points_m, 1.7) > 0.1]
        x, y = self.project(points_m, 1.7).T
        people = np.where(y > 240, near_per_m2, far_per_m2) * 0.04**2
        return np.histogram2d(y, x, (60, 80), [[0, 480], [0, 640]], weights=people)[0].astype(np.float32)


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]

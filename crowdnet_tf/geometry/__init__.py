"""Perspective, the ground plane and zones. NumPy and OpenCV only."""

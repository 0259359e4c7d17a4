"""Backbones, the architectures built on them, and model files."""

"""Composing and checking options. Only this package knows Hydra, and it hands on plain values."""

"""Helpers for plugins. ratexp's own features use the framework through these names alone."""

import lazy_loader

# The names are listed in toolkit.pyi. Each is imported on first use, so that a command's help is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub("ratexp", __file__)

"""How much of a decision process survives when it is compressed into an explanation?"""

import lazy_loader

__version__ = "0.4.0"

# The public names are listed in __init__.pyi. Each is imported on first use, so that `--help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# These are reachable as attributes, but are for plugin authors only. The last loads torch.
__all__.remove("testing")
__all__.remove("toolkit")
__all__.remove("LightningModel")

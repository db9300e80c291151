"""How much of a decision process survives when it is compressed into an explanation?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from ratexp.contracts import Dataset, Model, Plot, Report, Run, Training
    from ratexp.errors import InputError, RatexpError, RatexpWarning
    from ratexp.store import load_run
    from ratexp.theory.codes import huffman_code
    from ratexp.theory.escort import escort, rationalize, tradeoff
    from ratexp.theory.fit import fit_mu
    from ratexp.theory.information import choice_probabilities, entropy, kl_divergence
    from ratexp.theory.power_law import fit_power_law

__all__ = [
    "Dataset",
    "InputError",
    "Model",
    "Plot",
    "RatexpError",
    "RatexpWarning",
    "Report",
    "Run",
    "Training",
    "choice_probabilities",
    "entropy",
    "escort",
    "fit_mu",
    "fit_power_law",
    "huffman_code",
    "kl_divergence",
    "load_run",
    "rationalize",
    "tradeoff",
]

# Imported on first use, so that `--help` waits for nothing.
_HOMES = {
    "contracts": ("Dataset", "Model", "Plot", "Report", "Run", "Training"),
    "errors": ("InputError", "RatexpError", "RatexpWarning"),
    "store": ("load_run",),
    "theory.codes": ("huffman_code",),
    "theory.escort": ("escort", "rationalize", "tradeoff"),
    "theory.fit": ("fit_mu",),
    "theory.information": ("choice_probabilities", "entropy", "kl_divergence"),
    "theory.power_law": ("fit_power_law",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"ratexp.{module}"), name)
    raise AttributeError(f"module 'ratexp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

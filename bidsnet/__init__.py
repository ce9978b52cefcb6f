"""From preprocessed fMRI to a validated prediction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from bidsnet.api.analyses import evaluate as evaluate
    from bidsnet.api.analyses import load_cohort as load_cohort
    from bidsnet.api.steps import build_network as build_network
    from bidsnet.api.steps import extract_features as extract_features
    from bidsnet.api.steps import make_step as make_step
    from bidsnet.contracts import Builder as Builder
    from bidsnet.contracts import Columns as Columns
    from bidsnet.contracts import Features as Features
    from bidsnet.contracts import Model as Model
    from bidsnet.contracts import Transform as Transform
    from bidsnet.errors import BidsnetError as BidsnetError
    from bidsnet.explainers.contract import Context as Context
    from bidsnet.explainers.contract import Explainer as Explainer
    from bidsnet.explainers.contract import Finding as Finding
    from bidsnet.figures.results import draw as draw
    from bidsnet.io.formats.entities import PYBIDS_CONFIG as PYBIDS_CONFIG
    from bidsnet.networks import Hypergraph as Hypergraph
    from bidsnet.networks import MatrixNetwork as MatrixNetwork
    from bidsnet.networks import Signals as Signals
    from bidsnet.pipelines.hooks import hookimpl as hookimpl
    from bidsnet.pipelines.registry import register_plugin as register_plugin

# Imported on first use, so that `bidsnet --help` does not wait for NumPy.
_EXPORTS = {
    "api.steps": ("build_network", "extract_features", "make_step"),
    "io.formats.entities": ("PYBIDS_CONFIG",),
    "contracts": ("Builder", "Columns", "Features", "Model", "Transform"),
    "errors": ("BidsnetError",),
    "explainers.contract": ("Context", "Explainer", "Finding"),
    "figures.results": ("draw",),
    "pipelines.hooks": ("hookimpl",),
    "networks": ("Hypergraph", "MatrixNetwork", "Signals"),
    "pipelines.registry": ("register_plugin",),
    "api.analyses": ("evaluate", "load_cohort"),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'bidsnet' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"bidsnet.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

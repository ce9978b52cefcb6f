"""Every use of another library's private or undocumented API.

Each function imports what it needs only when it is called. If a release of that library has
renamed the thing, the function takes a public way or does without, so nothing else is lost.
"""

import json
import logging
import math
import platform
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

logger = logging.getLogger(__name__)
_RENAMED = (ImportError, AttributeError, TypeError, ValueError)
_LIBSVM_CLASSIFIER, _LIBSVM_REGRESSOR = 0, 3

# x86-64-v3 is Haswell and later. An older level would lose the fused multiply-add.
PORTABLE_CPU = "x86-64-v3" if platform.machine() == "x86_64" else "generic"
_NEEDED_FEATURES = {
    "x86-64-v3": ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"),
    "generic": (),
}


def pybids_entities(config: str) -> list[dict[str, Any]]:
    """Return the name and the pattern of each entity in one of pybids's own configurations.

    Its file is read directly, since importing pybids takes a third of a second.
    """
    with suppress(OSError, KeyError, *_RENAMED):
        package = Path(str(find_spec("bids").origin)).parent  # type: ignore[union-attr]
        return json.loads((package / f"layout/config/{config}.json").read_bytes())["entities"]

    from bids.layout.models import Config

    entities = Config.load(config).entities.values()
    return [{"name": entity.name, "pattern": entity.pattern} for entity in entities]


def fit_libsvm(
    kernel: np.ndarray, targets: np.ndarray, C: float, **options: Any
) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit one support-vector machine, and return its support rows, their weights and its intercept.

    `options` is `epsilon` for a regression, or else `class_weight` as an array. The signs are
    libsvm's, whose positive class is the first. `SVC.fit` spends a millisecond checking its input,
    and a small problem takes libsvm a twentieth of that.
    """
    is_regression = "epsilon" in options
    if direct_fit := _direct_libsvm():
        kind = _LIBSVM_REGRESSOR if is_regression else _LIBSVM_CLASSIFIER
        support, _, _, weights, intercept, *_ = direct_fit(
            kernel, targets, svm_type=kind, kernel="precomputed", C=C, **options
        )
        return support, weights[0], intercept[0]

    from sklearn.svm import SVC, SVR

    if is_regression:
        model = SVR(kernel="precomputed", C=C, **options).fit(kernel, targets)
        return model.support_, model.dual_coef_[0], model.intercept_[0]
    class_weight = dict(enumerate(options["class_weight"]))
    model = SVC(kernel="precomputed", C=C, class_weight=class_weight).fit(kernel, targets)
    return model.support_, -model.dual_coef_[0], -model.intercept_[0]


@cache
def _direct_libsvm() -> Callable[..., Any] | None:
    try:
        from sklearn.svm import _libsvm

        def fit(*arguments: Any, **options: Any) -> Any:
            _libsvm.set_verbosity_wrap(0)  # any other SVC in the process may have switched it on
            return _libsvm.fit(*arguments, **options)

        fit(np.eye(2), np.arange(2.0), svm_type=0, kernel="precomputed", class_weight=np.ones(2))
    except _RENAMED:
        return None
    return fit


def is_linear_in_scikit_learn(cls: type) -> bool:
    """Whether a class is one of scikit-learn's linear models, or inherits from one."""
    try:
        from sklearn.linear_model._base import LinearClassifierMixin, LinearModel
    except _RENAMED:
        return False
    return issubclass(cls, LinearClassifierMixin | LinearModel)


PRIVATE_ATTRIBUTES_OF_A_SEARCH = ("_checked_cv_orig",)


def check_scikit_learn_parameter(cls: type, name: str, value: Any) -> None:
    """Raise now the `ValueError` that a scikit-learn estimator would raise in `fit`."""
    if _checks_its_parameters(cls):
        check_scikit_learn_estimator(cls(**{name: value}))


def check_scikit_learn_estimator(estimator: Any) -> None:
    """Do that for all of an estimator's parameters. Anything else is let through."""
    if _checks_its_parameters(estimator) and not isinstance(estimator, type):
        estimator._validate_params()


def _checks_its_parameters(estimator: Any) -> bool:
    return hasattr(estimator, "_parameter_constraints") and hasattr(estimator, "_validate_params")


def is_scikit_learn_tree(value: Any) -> bool:
    """Whether a value is the compiled `tree_` of a decision tree."""
    return type(value).__name__ == "Tree" and type(value).__module__.startswith("sklearn.")


def rebuild_scikit_learn_tree(arguments: tuple[Any, ...], state: dict[str, Any]) -> Any:
    """Make a `tree_` from what its `__reduce__` gave.

    Compiled code follows a tree's indices unchecked, so they are checked here.
    """
    from sklearn.tree._tree import Tree

    nodes, n_features = state["nodes"], arguments[0]
    is_split = nodes["left_child"] != -1
    parents, features = np.flatnonzero(is_split), nodes["feature"][is_split]
    children = np.array([nodes[side][is_split] for side in ("left_child", "right_child")])
    leads_onward = (children > parents).all() and (children < len(nodes)).all()
    if not (leads_onward and ((features >= 0) & (features < n_features)).all()):
        raise ValueError("a tree's nodes point outside it")
    if not 0 < len(nodes) == state["node_count"]:
        raise ValueError("a tree's nodes are miscounted")
    tree = Tree(*arguments)
    tree.__setstate__(state)
    return tree


def start_loky_tracker() -> None:
    """Start the helper process that loky would start with its first worker."""
    try:
        from joblib.externals.loky.backend import resource_tracker

        resource_tracker.ensure_running()
    except _RENAMED:
        logger.debug("loky's resource tracker has moved, so Ctrl-C may reach the workers.")


def stop_loky_leak_checks() -> None:
    """Keep loky from replacing this worker, or collecting its garbage every second.

    It takes a late import of torch for a leak, and either answer costs more than many a task.
    """
    try:
        from joblib.externals.loky import process_executor
    except _RENAMED:
        return
    process_executor._MEMORY_LEAK_CHECK_DELAY = math.inf


@cache
def one_dnn_product() -> Callable[[Any, Any], Any] | None:
    """oneDNN's product of two float32 matrices, or None where torch does not offer it."""
    import torch

    def multiply(first: Any, second: Any) -> Any:
        return torch.ops.mkldnn._linear_pointwise(first, second.T, None, "none", [], "")

    if platform.machine() != "x86_64":
        return None
    trial = torch.arange(4.0).reshape(2, 2)
    try:
        return multiply if torch.equal(multiply(trial, trial), trial @ trial) else None
    except (*_RENAMED, RuntimeError):
        return None


def power_coordinates() -> np.ndarray:
    """The centres of the 264 regions of Power et al. (2011), in mm."""
    # Importing nilearn's fetcher, only to read this file, would take a second and 90 MB.
    table = resources.files("nilearn") / "datasets" / "data" / "power_2011.csv"
    if table.is_file():
        return np.loadtxt(table.read_text().splitlines(), delimiter=",", skiprows=1)[:, 1:]
    from nilearn.datasets import fetch_coords_power_2011

    return fetch_coords_power_2011().rois[["x", "y", "z"]].to_numpy(float)


def draw_brain_outline(axes: Any, direction: str) -> tuple[float, ...]:
    """Draw nilearn's glass brain as seen along "x" or "z", and return its extent in mm."""
    try:
        from nilearn.plotting.glass_brain import plot_brain_schematics

        return plot_brain_schematics(axes, direction)
    except _RENAMED:
        logger.warning("This nilearn gives no outline of the brain, so figures have none.")
        return (-106, 74, -72, 82) if direction == "x" else (-72, 72, -106, 74)


@cache
def runs_portable_code() -> bool:
    """Whether this CPU can run the kernels that an image's build compiled."""
    from llvmlite import binding

    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM does not know this CPU
        return False
    return all(features.get(name) for name in _NEEDED_FEATURES[PORTABLE_CPU])


def prefer_precompiled(dispatcher: Any) -> None:
    """Let a numba function load the machine code that an image's build left beside its source.

    numba reads a cache only where it can write, and only for the very CPU that it runs on. This
    lifts both limits. Whoever could change that code could change the sources too. What the build
    did not compile is compiled for this CPU, and cached as usual.
    """
    if not runs_portable_code():
        return
    try:
        portable = _portable_cache_type()(dispatcher.py_func)
        dispatcher._cache = _TwoCaches(portable, dispatcher._cache)
    except _RENAMED:
        logger.debug("numba's cache has changed, so the kernels are compiled again.")


@cache
def _portable_cache_type() -> type:
    from numba.core import caching

    class BesideTheSource(caching.InTreeCacheLocator):
        def ensure_cache_path(self) -> None:
            """Do nothing: the folder is only read, so it need not be writable."""

    class PortableFiles(caching.CompileResultCacheImpl):
        _locator_classes = (BesideTheSource,)

    class PortableCache(caching.FunctionCache):
        _impl_class = PortableFiles

        def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
            _, (system, *_), source = super()._index_key(signature, codegen)
            return signature, (system, PORTABLE_CPU, ""), source

    return PortableCache


class _TwoCaches:
    """Loads from the precompiled cache first, and leaves all else to numba's usual one."""

    def __init__(self, precompiled: Any, usual: Any) -> None:
        self._precompiled, self._usual = precompiled, usual

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = self._precompiled.load_overload(signature, context)
        return self._usual.load_overload(signature, context) if found is None else found

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)

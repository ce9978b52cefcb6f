"""Fitted steps as a zip of JSON and plain arrays. Loading one never runs code.

A step is named by its registry name. Any other object is named by its class, which has to be one
of scikit-learn's estimators, a helper that its step declares, or one that the caller lists. No name
from a file is ever imported or called: an object is made empty, and given its attributes. The only
functions are scikit-learn's scores of features, from a fixed list.
"""

import inspect
import io
import json
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from bidsnet.contracts.tags import StepTags
from bidsnet.errors import DataError
from bidsnet.pipelines.registry import registry
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.util import compat

MOST_BYTES = 16 * 2**30
_INDEX = "model.json"
_SCORE_FUNCTIONS = (
    *("chi2", "f_classif", "f_regression", "r_regression"),
    *("mutual_info_classif", "mutual_info_regression"),
)
_ONLY_FOR_TUNING = (
    *("cv", "scoring", "scorer_", "cv_results_", "param_grid", "param_distributions"),
    *compat.PRIVATE_ATTRIBUTES_OF_A_SEARCH,
)
"""What scikit-learn's searches hold but do not predict with. It is often code, and is left out."""
Migrations = Mapping[str, Callable[[dict[str, Any]], Any]]
"""By the name of a class: what makes today's object from the attributes that a file holds."""


class UnsavableError(DataError):
    """A step holds something that a file of plain data cannot."""


def pack(value: Any, steps: Sequence[StepInfo] = (), helpers: Sequence[type] = ()) -> bytes:
    """Return the zip of a value. It may hold `steps`, other registered steps, and `helpers`."""
    writer = _Writer(steps)
    index = json.dumps(writer.encode(value, helpers), indent=1)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), index)
        for number, array in enumerate(writer.arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(
    content: bytes,
    steps: Sequence[StepInfo] = (),
    helpers: Sequence[type] = (),
    migrations: Migrations | None = None,
) -> Any:
    """Return the value that `pack` was given."""
    with open_archive(content) as archive:
        reader = _Reader(archive, steps, migrations or {})
        return reader.decode(json.loads(archive.read(_INDEX)), helpers)


@contextmanager
def open_archive(content: bytes) -> Iterator[zipfile.ZipFile]:
    """Open a zip, and turn whatever its damage raises into one clear error."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise DataError(f"It unpacks to over {MOST_BYTES // 2**30} GB, which is the limit.")
            yield archive
    except DataError:
        raise
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, RecursionError) as error:
        raise DataError(f"It is no whole bidsnet model ({error!r}). Copy it again.") from None


def scikit_learn_estimators_in(value: Any) -> set[str]:
    """The names of the classes within an unpacked value that scikit-learn's code has fitted."""
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        value = list(value.ravel())
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return set().union(*map(scikit_learn_estimators_in, value))
    if getattr(getattr(value, "fit", None), "__module__", "").startswith("sklearn."):
        return {type(value).__name__}
    return scikit_learn_estimators_in(vars(value)) if hasattr(value, "__dict__") else set()


@cache
def scikit_learn_types() -> dict[str, type]:
    """All of scikit-learn's estimators, by name."""
    from sklearn.utils import all_estimators

    return dict(all_estimators())


def _score_functions() -> dict[str, Any]:
    from sklearn import feature_selection

    return {name: getattr(feature_selection, name) for name in _SCORE_FUNCTIONS}


def _unsavable(what: str) -> UnsavableError:
    return UnsavableError(
        f"It holds {what}, and a model file holds only data, so that it is safe to open. To keep "
        "this model, fit it on everyone with bidsnet.make_pipeline, and save that with joblib."
    )


@dataclass
class _Writer:
    steps: Sequence[StepInfo]
    """A worker's registry lacks the plugins that a notebook has added, so these come along."""
    arrays: list[np.ndarray] = field(default_factory=list)

    def encode(self, value: Any, helpers: Sequence[type]) -> Any:
        def each(values: Any) -> list[Any]:
            return [self.encode(item, helpers) for item in values]

        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.hasobject:
                return {"objects": each(value.ravel()), "shape": value.shape}
            self.arrays.append(np.asarray(value))
            return {"scalar" if isinstance(value, np.generic) else "array": len(self.arrays) - 1}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return each(value)
        if isinstance(value, tuple):
            return {"tuple": each(value)}
        if isinstance(value, set):
            return {"set": each(sorted(value))}
        if isinstance(value, dict):
            return {"dict": [each(pair) for pair in value.items()]}
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            return {"sparse": each([rows.data, rows.indices, rows.indptr, rows.shape])}
        if isinstance(value, np.random.RandomState):
            return {"random": self.encode(value.get_state(), helpers)}
        if compat.is_scikit_learn_tree(value):
            return {"tree": each(value.__reduce__()[1:])}
        if inspect.isroutine(value):
            name = value.__name__
            if _score_functions().get(name) is not value:
                raise _unsavable(f"the function {name}")
            return {"function": name}
        return self._encode_object(value, helpers)

    def _encode_object(self, value: Any, helpers: Sequence[type]) -> dict[str, Any]:
        cls = type(value)
        name, tags = self._name_class(cls, helpers), StepTags.of(cls)
        state = {k: v for k, v in vars(value).items() if tags.saves_private or k[0] != "_"}
        if cls.__module__.startswith("sklearn."):
            state |= {key: None for key in _ONLY_FOR_TUNING if key in state}
        return {**name, "state": self.encode(state, [*tags.saved_types, *helpers])}

    def _name_class(self, cls: type, helpers: Sequence[type]) -> dict[str, Any]:
        if cls in helpers:
            return {"type": cls.__name__}
        step = next((s for s in self.steps if s.is_registered and s.cls is cls), None)
        if step := step or registry().find_class(cls):
            return {"step": step.name, "version": step.tags.version, "package": step.package}
        if scikit_learn_types().get(cls.__name__) is cls:
            return {"type": cls.__name__}
        raise _unsavable(
            f"a {cls.__module__}.{cls.__name__}, which is no estimator of scikit-learn, no "
            "registered step and in no step's saved_types"
        )


@dataclass
class _Reader:
    archive: zipfile.ZipFile
    steps: Sequence[StepInfo]
    migrations: Migrations

    def decode(self, value: Any, helpers: Sequence[type]) -> Any:
        if isinstance(value, list):
            return [self.decode(item, helpers) for item in value]
        if not isinstance(value, dict):
            return value
        if "state" in value:
            return self._decode_object(value, helpers)
        kind, content = next(iter(value.items()))
        if kind in ("array", "scalar"):
            array = np.load(io.BytesIO(self.archive.read(f"{content}.npy")), allow_pickle=False)
            return array[()] if kind == "scalar" else array
        parts = self.decode(content, helpers)
        if kind == "objects":
            return np.fromiter(parts, object, len(parts)).reshape(value["shape"])
        if kind == "tree":
            return compat.rebuild_scikit_learn_tree(*parts)
        return _CONTAINERS[kind](parts)

    def _decode_object(self, value: dict[str, Any], helpers: Sequence[type]) -> Any:
        if migrate := self.migrations.get(value.get("type", "")):
            return migrate(self.decode(value["state"], helpers))
        cls = self._find_type(value["type"], helpers) if "type" in value else self._find_step(value)
        state = self.decode(value["state"], [*StepTags.of(cls).saved_types, *helpers])
        tree = state.get("tree_")
        if compat.is_scikit_learn_tree(tree) and tree.n_features != state["n_features_in_"]:
            raise ValueError("a tree has other features than its estimator")
        return restore(cls, state)

    def _find_type(self, name: str, helpers: Sequence[type]) -> type:
        return (
            next((cls for cls in helpers if cls.__name__ == name), None)
            or (scikit_learn_types()[name])
        )

    def _find_step(self, value: dict[str, Any]) -> type:
        name, package = value["step"], value["package"]
        steps = [*self.steps, *registry().listed()]
        step = next((s for s in steps if (s.name, s.package) == (name, package)), None)
        if step is None:
            raise DataError(f"It needs the step {name!r}. Install the package {package}.")
        if step.tags.version != value["version"]:
            raise DataError(
                f"It holds version {value['version']} of the step {name!r}, and {package} has "
                f"version {step.tags.version}. Install the release that saved it, or train again."
            )
        return step.cls


def restore(cls: type, state: Mapping[str, Any]) -> Any:
    """Make an object from its attributes, without calling any of its code."""
    instance: Any = object.__new__(cls)
    vars(instance).update(state)
    return instance


def _sparse(parts: list[Any]) -> sparse.csr_array:
    matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3])
    matrix.check_format()
    return matrix


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


_CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "sparse": _sparse,
    "random": _random_state,
    "function": lambda name: _score_functions()[name],
}

"""Fitted steps as a zip of JSON and plain arrays. Loading one never runs code.

A step is named by its registry name, and any other object by its name in a fixed list. No name
from a file is ever imported or called: an object is made empty, and given its attributes.
Attributes of bidsnet's own objects that start with an underscore are left out.
"""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from bidsnet.errors import DataError
from bidsnet.evaluation.stages import Joined, Source, Transformed
from bidsnet.models.kernels import Kernel
from bidsnet.models.neural.population_graph import Nodes, PopulationGraph
from bidsnet.pipelines.registry import StepInfo, registry
from bidsnet.transforms.adjustment import ComBat, ConfoundRegression, Encoding
from bidsnet.util import compat

MOST_BYTES = 16 * 2**30
_INDEX = "model.json"
_OWN = (Source, Transformed, Joined, ComBat, ConfoundRegression, Encoding)
_OWN_BY_NAME = {cls.__name__: cls for cls in (*_OWN, Kernel, Nodes, PopulationGraph)}
_FITTED_KINDS = ("features", "transform", "model")


class UnsavableError(DataError):
    """A step holds something that is not on the list."""


def pack(value: Any) -> bytes:
    arrays: list[np.ndarray] = []
    index = json.dumps(_encoded(value, arrays), indent=1)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_INDEX), index)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def unpack(content: bytes) -> Any:
    with open_archive(content) as archive:
        return _decoded(json.loads(archive.read(_INDEX)), archive)


@contextmanager
def open_archive(content: bytes) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise DataError(f"It unpacks to over {MOST_BYTES // 2**30} GB, which is the limit.")
            yield archive
    except DataError:
        raise
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, RecursionError) as error:
        raise DataError(f"It is no whole bidsnet model ({error!r}). Copy it again.") from None


def _encoded(value: Any, arrays: list[np.ndarray]) -> Any:
    def each(values: Any) -> list[Any]:
        return [_encoded(item, arrays) for item in values]

    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.hasobject:
            return {"objects": each(value.ravel()), "shape": value.shape}
        arrays.append(np.asarray(value))
        return {"scalar" if isinstance(value, np.generic) else "array": len(arrays) - 1}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | set):
        return {"tuple": each(value)} if isinstance(value, tuple) else {"set": each(sorted(value))}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        return {"sparse": each([rows.data, rows.indices, rows.indptr, rows.shape])}
    if isinstance(value, np.random.RandomState):
        return {"random": _encoded(value.get_state(), arrays)}
    if compat.is_scikit_learn_tree(value):
        return {"tree": each(value.__reduce__()[1:])}
    return {**_type_name(type(value)), "state": _encoded(_state(value), arrays)}


def _state(value: Any) -> dict[str, Any]:
    is_own = type(value).__module__.startswith("bidsnet.")
    return {k: v for k, v in vars(value).items() if not (is_own and k.startswith("_"))}


def _type_name(cls: type) -> dict[str, Any]:
    if step := next((step for step in _steps() if step.cls is cls), None):
        return {"step": step.name, "version": step.declares("version", 1), "package": step.package}
    if _OWN_BY_NAME.get(cls.__name__) is cls or _scikit_learn_types().get(cls.__name__) is cls:
        return {"type": cls.__name__}
    raise UnsavableError(
        f"It holds a {cls.__module__}.{cls.__name__}. A saved step may hold only numbers, text, "
        "lists, dicts, arrays, registered steps and scikit-learn estimators."
    )


def _decoded(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decoded(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    if "state" in value:
        instance: Any = object.__new__(_named_type(value))
        vars(instance).update(_decoded(value["state"], archive))
        _check_trees(instance)
        _migrate(instance)
        return instance
    kind, content = next(iter(value.items()))
    if kind in ("array", "scalar"):
        array = np.load(io.BytesIO(archive.read(f"{content}.npy")), allow_pickle=False)
        return array[()] if kind == "scalar" else array
    parts = _decoded(content, archive)
    if kind == "objects":
        return np.fromiter(parts, object, len(parts)).reshape(value["shape"])
    plain: dict[str, Any] = {"tuple": tuple, "set": set, "dict": dict}
    plain |= {
        "sparse": _sparse,
        "tree": lambda tree: compat.rebuild_scikit_learn_tree(*tree),
        "random": _random_state,
    }
    return plain[kind](parts)


def _migrate(instance: Any) -> None:
    """Format 1 fitted confounds by straight lines, which are splines without knots."""
    if isinstance(instance, Encoding) and not hasattr(instance, "knots"):
        instance.knots = {name: np.empty(0) for name in instance.levels}


def _named_type(value: dict[str, Any]) -> type:
    if "type" in value:
        return _OWN_BY_NAME.get(value["type"]) or _scikit_learn_types()[value["type"]]
    name, package = value["step"], value["package"]
    step = next((s for s in _steps() if (s.name, s.package) == (name, package)), None)
    if step is None:
        raise DataError(f"It needs the step {name!r}. Install the package {package}.")
    if step.declares("version", 1) != value["version"]:
        raise DataError(
            f"It holds version {value['version']} of the step {name!r}, and {package} has version "
            f"{step.declares('version', 1)}. Install the release that saved it, or train it again."
        )
    return step.cls


def _steps() -> list[StepInfo]:
    return [step for kind in _FITTED_KINDS for step in registry().steps(kind)]


@cache
def _scikit_learn_types() -> dict[str, type]:
    from sklearn.utils import all_estimators

    return dict(all_estimators())


def _sparse(parts: list[Any]) -> sparse.csr_array:
    matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3])
    matrix.check_format()
    return matrix


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _check_trees(instance: Any) -> None:
    tree: Any = vars(instance).get("tree_")
    if compat.is_scikit_learn_tree(tree) and tree.n_features != instance.n_features_in_:
        raise ValueError("a tree has other features than its estimator")

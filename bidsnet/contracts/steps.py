"""The kinds of step that a pipeline is made of.

Builders, features and harmonizers subclass the classes here. Transforms and models are any
scikit-learn estimators.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self, runtime_checkable

import numpy as np

from bidsnet.contracts.series import as_signals, check_matrix_list, check_series_list
from bidsnet.errors import UsageError
from bidsnet.networks import Network, Signals
from bidsnet.numerics.threads import one_thread
from bidsnet.util.parameters import check_parameters
from bidsnet.util.text import suggest

NetworkKind = Literal["matrix", "hypergraph"]


class Step:
    """A step takes its parameters in ``__init__`` and only stores them, as a dataclass does.

    It keeps scikit-learn's conventions without inheriting from it. Importing scikit-learn takes a
    second, which the participant level is spared.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **parameters: Any) -> Self:
        """Change parameters, and return the step."""
        known = self.get_params()
        for name, value in parameters.items():
            if name not in known:
                hint = suggest(name, known)
                raise UsageError(f"{type(self).__name__} has no parameter {name!r}. {hint}")
            setattr(self, name, value)
        return self


class _Transformer(Step):
    """A scikit-learn transformer whose ``X`` is a list, with one item for each scan."""

    regions_: tuple[str, ...]

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(),
            input_tags=InputTags(two_d_array=False, three_d_array=True),
            requires_fit=not getattr(self, "stateless", True),
        )

    def set_output(self, *, transform: str | None = None) -> Self:
        """Refuse scikit-learn's request for DataFrames, since a network is no row of one."""
        if transform not in (None, "default"):
            raise UsageError(
                f"{type(self).__name__} cannot give {transform} output. Call set_output on the "
                "later steps alone; pipeline[:-1].get_feature_names_out() names the features."
            )
        return self

    def _known_regions(self, input_features: Any) -> tuple[str, ...]:
        if input_features is not None:
            return tuple(map(str, input_features))
        if not hasattr(self, "regions_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"Fit this {type(self).__name__}, so that it knows the regions.")
        return self.regions_


class Builder(_Transformer, ABC):
    """A step that turns one scan's signals into a network. A subclass implements `build`.

    It is also a scikit-learn transformer, from a list of series to a list of networks.

    Attributes
    ----------
    gives : {"matrix", "hypergraph"}
        The kind of network that `build` returns.
    needs : {"series", "correlation", "weights"}
        With "correlation", it also works where only Pearson matrices were stored. With "weights",
        it reads ``signals.weights``, and works on imported weights alone.
    label : str or None
        The ``stat-`` label of its files, where that is not the step's name.
    is_reference : bool
        Whether explainers that compare hyper-networks hold the others against this one.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> class Absolute(bidsnet.Builder):
    ...     def build(self, signals):
    ...         matrix = np.abs(signals.correlation)
    ...         return bidsnet.MatrixNetwork(signals.regions, signals.missing, matrix)
    >>> series = np.random.default_rng(0).normal(size=(2, 50, 4))
    >>> [network.matrix.shape for network in Absolute().fit_transform(series)]
    [(4, 4), (4, 4)]
    """

    gives: ClassVar[NetworkKind] = "matrix"
    needs: ClassVar[Literal["series", "correlation", "weights"]] = "series"
    label: ClassVar[str | None] = None
    is_reference: ClassVar[bool] = False

    @abstractmethod
    def build(self, signals: Signals) -> Network:
        """Build one scan's network, with every region of `signals` in its place."""

    def check(self, n_regions: int) -> None:
        """Raise a `BidsnetError` if the parameters do not fit an atlas of this size."""

    @property
    def draws(self) -> int:
        """How many whole evaluations to average, each with another ``random_state``."""
        return 1

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the regions of `X`, which later scans have to share. Nothing else is learnt."""
        check_parameters(self)
        is_ready = len(X) and isinstance(next(iter(X)), Signals)
        check = check_matrix_list if self.needs == "weights" else check_series_list
        self.regions_ = X[0].regions if is_ready else check(X).regions
        return self

    def transform(self, X: Any) -> list[Network]:
        """Build a network of each scan in `X`: its series or weights, or its `Signals`."""
        if not (len(X) and isinstance(next(iter(X)), Signals)):
            X = as_signals(X, getattr(self, "regions_", None), self.needs == "weights")
        self.check(len(X[0].regions))
        with one_thread():
            return [self.build(signals) for signals in X]

    def fit_transform(self, X: Any, y: Any = None) -> list[Network]:
        """Fit, and then transform the same scans."""
        return self.fit(X, y).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the regions' names, from which a features step names its columns."""
        return np.array(self._known_regions(input_features), object)


@dataclass(frozen=True)
class Columns:
    """What each feature is. Explainers need this to place a feature in the brain.

    Attributes
    ----------
    names : sequence of str
        A distinct name for each column.
    regions : ndarray of shape (columns, k)
        The positions of the regions that each column involves: k is 1 for a regional measure, and
        2 for a connection.
    types : ndarray of shape (columns,) or None
        An integer for each column, where the step gives several types of feature.

    Examples
    --------
    >>> import bidsnet
    >>> bidsnet.make_step("edges").columns(["A", "B", "C"]).names
    ('A--B', 'A--C', 'B--C')
    """

    names: Sequence[str]
    regions: np.ndarray
    types: np.ndarray | None = None

    @property
    def blocks(self) -> np.ndarray:
        """The `types`, or zeros where there is one type."""
        return np.zeros(len(self.names), int) if self.types is None else self.types


class Features(_Transformer, ABC):
    """A step that turns networks into rows of numbers, with NaN wherever a region is missing.

    A subclass implements `transform` and `columns`. It is also a scikit-learn transformer.

    Attributes
    ----------
    takes : {"matrix", "hypergraph"}
        The kind of network that it reads.
    stateless : bool
        A stateless step runs once for each scan. Any other implements `fit`, and is fitted on the
        networks of each training fold.
    occluded_value : float or None
        What occlusion writes into a column. None stands for the column's training mean.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> class Strength(bidsnet.Features):
    ...     def transform(self, networks):
    ...         return np.array([network.matrix.sum(axis=1) for network in networks])
    ...     def columns(self, regions):
    ...         names = [f"strength_{region}" for region in regions]
    ...         return bidsnet.Columns(names, np.arange(len(regions))[:, None])
    >>> network = bidsnet.build_network(np.random.default_rng(0).normal(size=(50, 2)))
    >>> Strength().fit([network]).get_feature_names_out().tolist()
    ['strength_1', 'strength_2']
    """

    takes: ClassVar[NetworkKind] = "matrix"
    stateless: ClassVar[bool] = True
    occluded_value: ClassVar[float | None] = None

    @abstractmethod
    def transform(self, networks: Sequence[Any]) -> np.ndarray:
        """Return networks × columns. Each network has to be treated by itself."""

    @abstractmethod
    def columns(self, regions: Sequence[str]) -> Columns:
        """Say what each column is, for an atlas with these regions."""

    def fit(self, networks: Sequence[Any], y: Any = None) -> Self:
        """Note the regions. A step that is not stateless learns here too; it never gets `y`."""
        check_parameters(self)
        self.regions_ = networks[0].regions
        return self

    def fit_transform(self, networks: Sequence[Any], y: Any = None) -> np.ndarray:
        """Fit, and then transform the same networks."""
        self.regions_ = networks[0].regions
        return self.fit(networks).transform(networks)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the columns' names. `input_features` are the regions' names."""
        return np.array(self.columns(self._known_regions(input_features)).names, object)


class Harmonizer(Step, ABC):
    """A step that takes differences between sites out of the features, under ``--harmonize``.

    It is fitted on each training fold, and never sees the target. ``X`` is finite, rows × features.
    ``sites`` has each row's site in lower case, and "" where that is not known.

    Attributes
    ----------
    sites_ : list of str
        Set by `fit`: the sites that it can adjust. The report counts the people of any other.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> class SiteMeans(bidsnet.Harmonizer):
    ...     def fit(self, X, sites):
    ...         self.sites_ = sorted(set(sites) - {""})
    ...         self.means_ = {site: X[sites == site].mean(axis=0) for site in self.sites_}
    ...         return self
    ...     def transform(self, X, sites):
    ...         return np.array([row - self.means_.get(site, 0) for row, site in zip(X, sites)])
    >>> X, sites = np.array([[1.0], [3.0], [9.0]]), np.array(["a", "a", "b"])
    >>> SiteMeans().fit(X, sites).transform(X, sites).ravel()
    array([-1.,  1.,  0.])
    """

    sites_: list[str]

    @abstractmethod
    def fit(self, X: np.ndarray, sites: np.ndarray) -> Self:
        """Learn each site's adjustment."""

    @abstractmethod
    def transform(self, X: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """Return a new array of the same shape. Each row has to be treated by itself."""


@runtime_checkable
class Transform(Protocol):
    """The least that a transform has. Any scikit-learn transformer has it.

    Examples
    --------
    >>> import bidsnet
    >>> from sklearn.decomposition import FastICA
    >>> isinstance(FastICA(), bidsnet.Transform)
    True
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name."""

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        """Learn from finite rows × features, and from their labels."""

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return new features, with a row for each row of `X`."""


@runtime_checkable
class Model(Protocol):
    """The least that a model has. Any scikit-learn classifier or regressor has it.

    A classifier is scored by its ``decision_function`` or, without one, by ``predict_proba``.

    Examples
    --------
    >>> import bidsnet
    >>> from sklearn.svm import SVC
    >>> isinstance(SVC(), bidsnet.Model)
    True
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Learn from finite rows × features. `y` holds class numbers from 0, or floats."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return each row's class number or value."""

"""Optional methods by which a step gets more from bidsnet. It need not inherit from these.

Decisions are rows × outputs. Two classes have one output, which is positive for class 1. A
continuous target has one, which is the prediction. More classes have one each, and the highest
wins. ``side`` is ``phenotypes=``, a DataFrame, if the model has a parameter of that name.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from bidsnet.contracts.tuning import InnerSplit


@runtime_checkable
class Deciding(Protocol):
    """A model that gives its scores and predictions in one pass.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> model = bidsnet.make_step("ridge").fit(np.eye(12), np.arange(12) % 3)
    >>> isinstance(model, bidsnet.Deciding), model.decisions(np.eye(12)[:5]).shape
    (True, (5, 3))
    """

    def decisions(self, X: np.ndarray, **side: Any) -> np.ndarray:
        """Return rows × outputs, in place of ``decision_function`` and ``predict``."""


@runtime_checkable
class Relabelling(Protocol):
    """A model that can be trained on many labellings at once.

    It gets quick permutations, and so a permutation test by default in a small cohort, unless its
    pipeline has a step that uses labels or a list of values to tune.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> X, labels = np.eye(12), np.array([np.arange(12) % 2, np.arange(12) // 6])
    >>> model = bidsnet.make_step("ridge").fit(X, labels[0])
    >>> model.decide_for_labellings(X, labels, X[:5], None).shape
    (2, 5, 1)
    """

    def decide_for_labellings(
        self,
        X: np.ndarray,
        labels: np.ndarray,
        new: np.ndarray,
        splits: Sequence[InnerSplit],
        blocks: np.ndarray,
    ) -> np.ndarray:
        """Return the decisions that this fitted model would give, had it had other labels.

        Parameters
        ----------
        X : ndarray of shape (rows, features)
            The rows that it was fitted on.
        labels : ndarray of shape (labellings, rows)
            Class numbers, or floats.
        new : ndarray of shape (new rows, features)
            The rows to decide.
        splits : sequence of InnerSplit
            The splits to tune on, if it does.
        blocks : ndarray of shape (features,)
            Each column's view and type of feature.

        Returns
        -------
        ndarray of shape (labellings, new rows, outputs)
        """


@runtime_checkable
class OnKernel(Protocol):
    """A model that depends only on the inner products of its rows, whatever their common mean.

    Where it follows its features directly, many folds then share one matrix of those products.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> X, y = np.random.default_rng(0).normal(size=(20, 50)), np.arange(20) % 2
    >>> model = bidsnet.make_step("ridge")
    >>> on_kernel = model.on_kernel().fit(X @ X.T, y)
    >>> np.allclose(on_kernel.decisions(X[:3] @ X.T), model.fit(X, y).decisions(X[:3]))
    True
    """

    def on_kernel(self) -> Any:
        """Return an unfitted model like this, whose ``X`` is rows × training rows of products.

        If it `takes_views`, it gets those of each view side by side.
        """


@runtime_checkable
class Batching(Protocol):
    """A model whose folds are trained together, in the main process, when it is on a GPU.

    To get ``--device``, a model needs only a parameter ``device``. Under "auto" that keeps its
    default.

    Examples
    --------
    >>> import bidsnet
    >>> bidsnet.make_step("mlp", device="cpu").trains_on_gpu()
    False
    """

    def trains_on_gpu(self) -> bool:
        """Say whether it will use a GPU. Raise a `BidsnetError` if it is told to, and cannot."""

    @staticmethod
    def fit_together(fits: Sequence[tuple[Any, Any, Any, dict[str, Any]]]) -> None:
        """Do ``model.fit(X, y, **extras)`` for each ``(model, X, y, extras)``."""


@runtime_checkable
class Slow(Protocol):
    """A model that may take long. Its time is forecast, and each slow fit is kept in the cache.

    Examples
    --------
    >>> import bidsnet
    >>> bidsnet.make_step("mlp").is_slow(100, 50)
    False
    """

    def is_slow(self, n_rows: int, n_columns: int) -> bool:
        """Say whether a fit on features of this shape is worth a forecast and a place on disk."""

    def longest_seconds(self, n_rows: int, n_columns: int, n_splits: int) -> float:
        """Estimate the longest that such a fit takes, with that many inner splits."""


@runtime_checkable
class Iterative(Protocol):
    """A model that is trained in epochs. The `curves` explainer draws them.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> model = bidsnet.make_step("mlp", max_epochs=2).fit(np.eye(12), np.arange(12) % 2)
    >>> model.training_history().shape
    (3, 4)
    """

    def training_history(self) -> np.ndarray:
        """Return epochs × (training loss, training accuracy, validation loss, validation accuracy).

        What the model does not measure is NaN.
        """


@runtime_checkable
class Embedding(Protocol):
    """A model with a representation of its own. The `embedding` explainer draws it.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> model = bidsnet.make_step("mlp", max_epochs=2).fit(np.eye(12), np.arange(12) % 2)
    >>> model.embed(np.eye(12)).shape
    (12, 16)
    """

    def embed(self, X: np.ndarray, **side: Any) -> np.ndarray:
        """Return rows × the dimensions of its last hidden layer."""


@runtime_checkable
class OnGraph(Protocol):
    """A model on a graph whose nodes are the rows that it was fitted on.

    Occlusion draws its graph anew, and the `edge-weights` explainer describes that graph.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> model = bidsnet.make_step("gcn", max_epochs=2).fit(np.eye(12), np.arange(12) % 2)
    >>> model.node_decisions().shape
    (12, 1)
    """

    def node_decisions(self) -> np.ndarray:
        """Return the decisions for its own nodes, with or without a label."""

    def transduce(self, X: np.ndarray, **side: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the decisions and the last hidden layer, on a new graph of these rows alone."""

    def edge_weights(self) -> Mapping[str, np.ndarray]:
        """Return, for each named way to weigh edges, all pairs' weights between 0 and 1."""


@runtime_checkable
class Stacking(Protocol):
    """A model that weighs its views. The `view-weights` explainer says what each of them adds.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> y = np.sin(np.arange(40.0))
    >>> X = np.column_stack([y, np.arange(40) % 2])
    >>> bidsnet.make_step("stacked-ridge").fit(X, y, blocks=[0, 1]).view_shares().round(1)
    array([1., 0.])
    """

    def view_shares(self) -> np.ndarray:
        """Return how much each of its ``blocks`` counts, in their order. The shares sum to 1."""

    def decisions_of_views(self, X: np.ndarray, views: Sequence[int]) -> np.ndarray:
        """Return its decisions, had it been fitted on the blocks at these positions alone."""


@runtime_checkable
class Summing(Protocol):
    """A model that sums its features into networks. The `cpm-networks` explainer describes them.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> y = np.arange(12.0)
    >>> model = bidsnet.make_step("cpm").fit(np.column_stack([y, -y, y % 2]), y)
    >>> model.network_signs().tolist()
    [[1, -1, 0]]
    """

    def network_signs(self) -> np.ndarray:
        """Return outputs × features: 1 in the positive network, −1 in the negative, and else 0."""

    def decisions_by_network(self, X: np.ndarray) -> Mapping[str, np.ndarray]:
        """Return, for each named network, the decisions of a fit on it alone."""


@runtime_checkable
class LinearTransform(Protocol):
    """A transform that is a matrix product plus a constant, which makes occlusion quick.

    A selector with ``get_support`` counts as one without this.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> bidsnet.make_step("pca", n_components=2).fit(np.eye(5)).linear_map().shape
    (5, 2)
    """

    def linear_map(self) -> Any:
        """Return the dense or sparse matrix, input features × output features."""

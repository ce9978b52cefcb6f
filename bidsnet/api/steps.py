"""Single steps in Python, on arrays."""

from collections.abc import Mapping
from typing import Any

from bidsnet.contracts.series import as_signals
from bidsnet.errors import UsageError
from bidsnet.networks import Hypergraph, Network
from bidsnet.pipelines.grammar import check_fit
from bidsnet.pipelines.registry import registry
from bidsnet.pipelines.step_info import SET_BY_THE_RUN, StepInfo
from bidsnet.statistics.candidates import most_regularised_first
from bidsnet.util.keys import Opaque


def build_network(series: Any, method: str = "pearson", *, seed: int = 0, **params: Any) -> Network:
    """Build one scan's network.

    Parameters
    ----------
    series : array or DataFrame of shape (volumes, regions)
        It is z-scored first. Regions that are constant or NaN throughout count as missing. A
        DataFrame's columns name the regions. The builder "stored" takes a matrix of weights.
    method : str
        A builder, such as "pearson", "partial" or "enet".
    seed : int
        For a random builder.
    **params
        The builder's parameters.

    Returns
    -------
    MatrixNetwork or Hypergraph

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> series = np.random.default_rng(0).normal(size=(200, 10))
    >>> bidsnet.build_network(series, "pearson").matrix.shape
    (10, 10)
    >>> bidsnet.build_network(series, "enet", l2=0.4).incidence.shape
    (10, 90)
    """
    step = registry().find(method, ["builder"])
    builder = make_estimator(step, step.check_parameters(params), seed)
    (signals,) = as_signals([series], None, builder.needs == "weights")
    builder.check(len(signals.regions))
    return builder.build(signals)


def extract_features(network: Network, features: str, **params: Any) -> Any:
    """Compute one network's features.

    Parameters
    ----------
    network : MatrixNetwork or Hypergraph
        As `build_network` gives it.
    features : str
        A features step that needs no training, such as "edges", "graph" or "hcc".
    **params
        That step's parameters.

    Returns
    -------
    pandas.Series of shape (features,)
        It is indexed by their names, and is NaN where a region is missing.

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> network = bidsnet.build_network(np.random.default_rng(0).normal(size=(200, 3)))
    >>> bidsnet.extract_features(network, "edges").index.tolist()
    ['1--2', '1--3', '2--3']
    """
    import pandas as pd

    if not isinstance(network, Network):
        raise UsageError(f"extract_features takes what build_network gives, not {type(network)}.")
    step = registry().find(features, ["features"])
    check_fit("hypergraph" if isinstance(network, Hypergraph) else "matrix", step, "The network")
    if not step.cls.stateless:
        raise UsageError(
            f"{features} is learnt from a cohort. Use make_step({features!r}).fit(networks)."
        )
    made = make_estimator(step, step.check_parameters(params), 0)
    names = made.columns(network.regions).names
    return pd.Series(made.transform([network])[0], index=names, name=features)


def make_step(name: str, *, random_state: int = 0, **params: Any) -> Any:
    """Make any step by its name, as a scikit-learn estimator.

    A builder transforms a list of series into networks, and features transform those into rows.

    Parameters
    ----------
    name : str
    random_state : int
    **params
        Its parameters. A model searches those that are lists in ``fit``, over five folds, by AUC or
        by squared error. A model also takes ``target_type`` and ``device``.

    Returns
    -------
    estimator

    Examples
    --------
    >>> import bidsnet, numpy as np
    >>> X, y = np.random.default_rng(0).normal(size=(40, 5)), np.arange(40) % 2
    >>> model = bidsnet.make_step("svm-rbf", C=[1, 8], gamma=0.1).fit(X, y)
    >>> sorted(model.best_params_), model.predict(X).shape
    (['C', 'gamma'], (40,))
    """
    step = registry().find(name)
    run = {key: params.pop(key) for key in SET_BY_THE_RUN if key in params and step.kind == "model"}
    return make_estimator(step, step.check_parameters(params), random_state, **run)


def make_estimator(step: StepInfo, parameters: Mapping[str, Any], seed: int, **run: Any) -> Any:
    """Make a step from checked parameters. A model with lists among them searches those."""
    options = {name: values for name, values in parameters.items() if isinstance(values, list)}
    if step.kind != "model" or not options:
        refuse_lists(step, parameters)
        return step.make(parameters, seed, **run)
    from bidsnet.models.tuned import TunedModel  # scikit-learn is slow to import

    fixed = {name: value for name, value in parameters.items() if name not in options}
    for name, values in options.items():
        values = [value.value if isinstance(value, Opaque) else value for value in values]
        options[name] = most_regularised_first(values, step.tags.regularises.get(name))
    return TunedModel(step.make(fixed, seed, **run), options)


def refuse_lists(step: StepInfo, parameters: Mapping[str, Any]) -> None:
    """Refuse several values of a parameter, where nothing could choose among them."""
    if lists := [name for name, value in parameters.items() if isinstance(value, list)]:
        raise UsageError(
            f"{step.name}.{lists[0]} takes one value here. A list is tuned by bidsnet.evaluate."
        )

"""Single steps from Python, on arrays."""

from typing import Any

import numpy as np

from bidsnet.errors import DataError, UsageError
from bidsnet.networks import Hypergraph, Network, Signals
from bidsnet.pipelines.pipeline import check_fit
from bidsnet.pipelines.registry import SET_BY_THE_RUN, StepInfo, registry


def build_network(series: Any, method: str = "pearson", *, seed: int = 0, **params: Any) -> Network:
    """Build one scan's network.

    `series` is volumes × regions, as an array or a DataFrame whose columns name the regions.
    It is z-scored first. Regions that are constant or NaN throughout count as missing.
    """
    builder = _single(registry().find(method, ["builder"]), params, seed)
    try:
        values = np.asarray(series, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"series has to hold only numbers, as volumes × regions: {error}") from None
    if values.ndim != 2:
        raise DataError(f"series has the shape {values.shape}. Give volumes × regions.")
    names = getattr(series, "columns", range(1, values.shape[1] + 1))
    builder.check(values.shape[1])
    return builder.build(Signals.from_series([values], list(map(str, names))))


def extract_features(network: Network, features: str, **params: Any) -> Any:
    """One network's features as a named pandas Series, NaN where a region is missing."""
    import pandas as pd

    if not isinstance(network, Network):
        raise UsageError(f"extract_features takes what build_network gives, not {type(network)}.")
    info = registry().find(features, ["features"])
    check_fit("hypergraph" if isinstance(network, Hypergraph) else "matrix", info, "The network")
    if not info.declares("stateless"):
        raise UsageError(
            f"{features} is learnt from a cohort. Use make_step({features!r}).fit(networks)."
        )
    step = _single(info, params, 0)
    names = step.columns(network.regions).names
    return pd.Series(step.transform([network])[0], index=names, name=features)


def make_step(name: str, *, random_state: int = 0, **params: Any) -> Any:
    """Any step by name. Transforms and models are scikit-learn estimators.

    A model whose parameters are given as lists searches them in `fit`, by 5-fold AUC or,
    for a continuous `y`, squared error. `target_type` and `device` may be among `params`.
    """
    info = registry().find(name)
    if info.kind != "model":
        return _single(info, params, random_state)
    run = {key: params.pop(key) for key in SET_BY_THE_RUN if key in params}
    checked = info.checked(params)
    grid = {key: checked.pop(key) for key in params if isinstance(checked[key], list)}
    model = info.make(checked, random_state, **run)
    if not grid:
        return model
    from sklearn.model_selection import GridSearchCV

    return GridSearchCV(model, grid, scoring=_held_out_score)


def _held_out_score(model: Any, X: Any, y: Any) -> float:
    from sklearn.metrics import get_scorer

    from bidsnet.statistics.scores import macro_auc, scores_of

    if not hasattr(model, "classes_"):
        return get_scorer("neg_mean_squared_error")(model, X, y)
    return float(macro_auc(np.searchsorted(model.classes_, y), scores_of(model, X)))


def _single(info: StepInfo, parameters: dict[str, Any], seed: int) -> Any:
    checked = info.checked(parameters)
    for name, value in checked.items():
        if isinstance(value, list):
            raise UsageError(
                f"{info.name}.{name} takes one value here. A list is tuned by bidsnet.evaluate."
            )
    return info.make(checked, seed)

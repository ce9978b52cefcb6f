"""Checks of one step by itself."""

import pickle
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from bidsnet.contracts import Builder, Features, Harmonizer, Model, Transform
from bidsnet.contracts.capabilities import Deciding, Embedding, Iterative, OnKernel, Relabelling
from bidsnet.contracts.tuning import InnerSplit
from bidsnet.networks import Hypergraph, MatrixNetwork, Signals
from bidsnet.pipelines.registry import registry
from bidsnet.pipelines.step_info import StepInfo, unwrap
from bidsnet.testing.toys import INCOMPLETE_PERSON, MISSING_REGION, REGIONS, toy_series, toy_weights

Parameters = Mapping[str, Any]
BUILDERS = {"matrix": "covariance", "hypergraph": "enet"}
FEATURES = {"matrix": "edges", "hypergraph": "weights"}


def check_parameters(step: StepInfo, parameters: Parameters) -> None:
    """Check that a step only stores its parameters, and can be sent to a worker."""
    made = step.make(parameters, 0)
    stored = made.get_params()
    for name, value in {**step.defaults, **unwrap(parameters)}.items():
        is_same = stored[name] is value or stored[name] == value
        assert is_same, f"{step.name} has to store its parameter {name} as it is given."
    pickle.loads(cloudpickle.dumps(made))  # as on its way to a worker


def check_builder(step: StepInfo, parameters: Parameters) -> None:
    """Check its networks' kind and missing regions, and that it changes no input."""
    assert issubclass(step.cls, Builder), f"{step.name} has to subclass bidsnet.Builder."

    def build_and_check(signals: Signals) -> np.ndarray:
        before = signals.matrix.copy(), [run.copy() for run in signals.runs]
        network = step.make(parameters, 0).build(signals)
        after = signals.matrix, signals.runs
        for old, new in zip(before, after, strict=True):
            assert_array_equal(new, old, f"{step.name} must not change its signals.")
        kind = Hypergraph if step.cls.gives == "hypergraph" else MatrixNetwork
        assert isinstance(network, kind), f"{step.name} says that it gives a {kind.__name__}."
        assert network.regions == signals.regions, f"{step.name} has to keep every region."
        message = f"{step.name} has to pass `missing` on."
        assert_array_equal(network.missing, signals.missing, message)
        is_lost = signals.missing[:, None] | signals.missing
        if isinstance(network, MatrixNetwork):
            is_square = network.matrix.shape == is_lost.shape
            assert is_square, f"{step.name} has to give regions × regions."
            message = f"{step.name} has to give NaN for a missing region, and numbers elsewhere."
            assert_array_equal(~np.isfinite(network.matrix), is_lost, message)
            return network.matrix
        weights = network.weights.toarray().swapaxes(0, 1)
        is_sound = np.isfinite(weights).all() and not weights[:, is_lost].any()
        assert is_sound, f"{step.name} has to give finite weights, and none to a missing region."
        return weights

    for person in (1, INCOMPLETE_PERSON):
        signals = Signals.from_series([toy_series(person)], REGIONS)
        if step.cls.needs == "weights":
            signals = Signals.from_weights([toy_weights(toy_series(person))], REGIONS)
        first = build_and_check(signals)
        again = build_and_check(signals)
        assert_array_equal(again, first, f"{step.name} has to repeat under one seed.")
        if step.cls.needs == "correlation":
            build_and_check(Signals.from_matrices([signals.correlation], REGIONS))


def check_features(step: StepInfo, parameters: Parameters) -> None:
    """Check its columns, its missing values, and that it treats each network alone."""
    assert issubclass(step.cls, Features), f"{step.name} has to subclass bidsnet.Features."
    builder = registry().find(BUILDERS[step.cls.takes]).make({}, 0)
    signals = [Signals.from_series([toy_series(person)], REGIONS) for person in range(6)]
    networks = list(map(builder.build, signals))
    made = step.make(parameters, 0).fit(networks)
    values = np.asarray(made.transform(networks))
    columns = step.make(parameters, 0).columns(REGIONS)
    count = len(columns.names)
    assert values.shape == (6, count), f"{step.name} has to give a value for each of its columns."
    assert len(set(columns.names)) == count, f"The columns of {step.name} need distinct names."
    regions = np.asarray(columns.regions)
    is_shaped = regions.ndim == 2 and len(regions) == count
    is_placed = is_shaped and np.isin(regions, range(len(REGIONS))).all()
    assert is_placed, f"{step.name} has to give columns × k positions of regions."
    may_lack = np.zeros(values.shape, bool)
    may_lack[INCOMPLETE_PERSON] = (regions == MISSING_REGION).any(axis=1)
    is_sound = np.isfinite(values[~may_lack]).all()
    assert is_sound, f"{step.name} may give NaN only for a missing region."
    alone = [made.transform([network])[0] for network in networks]
    message = f"{step.name} has to treat each network alone."
    assert_allclose(alone, values, atol=1e-9, err_msg=message)


def check_harmonizer(step: StepInfo, parameters: Parameters) -> None:
    """Check that it keeps the features' shape, also for a site that it has not seen."""
    assert issubclass(step.cls, Harmonizer), f"{step.name} has to subclass bidsnet.Harmonizer."
    X, _ = _toy_arrays(step)
    sites = np.repeat(["a", "b", "", "new"], 10)
    made = step.make(parameters, 0).fit(X[:30], sites[:30])
    assert "new" not in made.sites_, f"{step.name} has to list only the sites that it can adjust."
    values = made.transform(X, sites)
    is_sound = np.shape(values) == X.shape and np.isfinite(values).all()
    assert is_sound, f"{step.name} has to give finite features, also for an unknown site."


def check_transform(step: StepInfo, parameters: Parameters) -> None:
    """Check its rows, and that it ignores the labels if it says so."""
    made = step.make(parameters, 0)
    assert isinstance(made, Transform), f"{step.name} needs get_params, fit and transform."
    X, y = _toy_arrays(step)
    values = made.fit(X, y).transform(X)
    is_sound = np.ndim(values) == 2 and len(values) == len(X) and np.isfinite(values).all()
    assert is_sound, f"{step.name} has to give a finite row for each row."
    if not step.uses_labels:
        other = step.make(parameters, 0).fit(X, np.roll(y, 1)).transform(X)
        assert_array_equal(other, values, f"{step.name} says uses_labels = False, but uses them.")


def check_model(step: StepInfo, parameters: Parameters) -> None:
    """Check that it predicts a class or a value for each row."""
    made = step.make(parameters, 0)
    assert isinstance(made, Model), f"{step.name} needs get_params, fit and predict."
    X, y = _toy_arrays(step)
    predicted = made.fit(X, y).predict(X)
    assert np.shape(predicted) == y.shape, f"{step.name} has to predict one value for each row."
    if y.dtype.kind != "f":
        assert np.isin(predicted, y).all(), f"{step.name} has to predict classes."
    if not step.defaults.get("phenotypes"):
        _check_capabilities(step.name, made, X, y)


def _check_capabilities(name: str, model: Any, X: np.ndarray, y: np.ndarray) -> None:
    """Check the shapes that a fitted model's optional methods give."""
    new = X[:7]
    expected = model.predict(new)
    if isinstance(model, Deciding):
        message = f"The decisions of {name} have to be rows × outputs."
        assert np.shape(model.decisions(new)) == (7, 1), message
    if isinstance(model, Relabelling):
        splits = [InnerSplit(np.arange(20), np.arange(20, 40))]
        labellings, blocks = np.array([y, y[::-1], y]), np.zeros(X.shape[1], int)
        decisions = model.decide_for_labellings(X, labellings, new, splits, blocks)
        message = f"decide_for_labellings of {name} has to give labellings × new rows × outputs."
        assert np.shape(decisions) == (3, 7, 1), message
    if isinstance(model, OnKernel):
        predicted = model.on_kernel().fit(X @ X.T, y).predict(new @ X.T)
        message = f"{name} has to predict the same on its kernel."
        assert_allclose(predicted, expected, atol=1e-3, err_msg=message)
    if isinstance(model, Iterative):
        message = f"The training history of {name} has to be epochs × 4."
        assert np.shape(model.training_history())[1:] == (4,), message
    if isinstance(model, Embedding):
        embedded = model.embed(new)
        assert np.ndim(embedded) == 2 and len(embedded) == 7, f"{name} has to embed each row."


def _toy_arrays(step: StepInfo) -> tuple[np.ndarray, np.ndarray]:
    """Simulate features and labels. The features are read-only, as they may be in a worker."""
    labels = np.arange(40) % 2
    X = np.random.default_rng(0).normal(size=(40, 20)) + labels[:, None] * (np.arange(20) < 3)
    X.flags.writeable = False
    return X, labels if step.takes_target(is_continuous=False) else X[:, 0] + labels


CHECKS = {
    "builder": check_builder,
    "features": check_features,
    "harmonizer": check_harmonizer,
    "transform": check_transform,
    "model": check_model,
}

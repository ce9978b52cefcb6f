"""Every hook that a plugin can implement. The entry-point group is `bidsnet`.

Each hook returns a mapping from step name to class. `bidsnet.contracts` says what the classes
promise.
"""

from collections.abc import Mapping

import pluggy

hookspec = pluggy.HookspecMarker("bidsnet")
hookimpl = pluggy.HookimplMarker("bidsnet")

Steps = Mapping[str, type]


@hookspec
def bidsnet_builders() -> Steps | None:
    """Subclasses of `Builder`, which turn region signals into a network."""


@hookspec
def bidsnet_features() -> Steps | None:
    """Subclasses of `Features`, which turn networks into rows of numbers."""


@hookspec
def bidsnet_transforms() -> Steps | None:
    """scikit-learn transformers."""


@hookspec
def bidsnet_models() -> Steps | None:
    """scikit-learn classifiers."""


@hookspec
def bidsnet_explainers() -> Steps | None:
    """Subclasses of `Explainer`, which add tables and figures to a finished analysis."""

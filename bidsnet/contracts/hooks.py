"""Every hook that a plugin can implement. The entry-point group is `bidsnet`.

Each hook returns a mapping from a name to a class. In place of the class it may give the text
"module:Class". That module is then imported only when the step is needed, and if the import fails,
only that step is lost.
"""

from collections.abc import Mapping

import pluggy

hookspec = pluggy.HookspecMarker("bidsnet")
hookimpl = pluggy.HookimplMarker("bidsnet")

Steps = Mapping[str, type | str]


@hookspec
def bidsnet_readers() -> Steps | None:
    """Return subclasses of `Reader`, each of which knows the files of one tool."""


@hookspec
def bidsnet_builders() -> Steps | None:
    """Return subclasses of `Builder`, which turn region signals into a network."""


@hookspec
def bidsnet_features() -> Steps | None:
    """Return subclasses of `Features`, which turn networks into rows of numbers."""


@hookspec
def bidsnet_harmonizers() -> Steps | None:
    """Return subclasses of `Harmonizer`, which take differences between sites out of features."""


@hookspec
def bidsnet_transforms() -> Steps | None:
    """Return scikit-learn transformers."""


@hookspec
def bidsnet_models() -> Steps | None:
    """Return scikit-learn classifiers and regressors."""


@hookspec
def bidsnet_explainers() -> Steps | None:
    """Return subclasses of `Explainer`, which add tables and figures to a finished analysis."""

"""A conformance kit for plugin authors. Every built-in step passes it.

    @pytest.mark.parametrize("name", bidsnet.testing.steps_of("my-package"))
    def test_conformance(name):
        bidsnet.testing.check_step(name)

A failure is an `AssertionError` that says which promise of `bidsnet.contracts` is broken.
"""

from typing import Any

from bidsnet.pipelines.registry import HOOKS, registry
from bidsnet.testing import in_analysis, on_arrays


def steps_of(package: str) -> list[str]:
    """The names of the steps that an installed or registered package has."""
    names = [s.name for kind in HOOKS for s in registry().steps(kind) if s.package == package]
    assert names, f"{package} has no steps. Install it, with an entry point in the group bidsnet."
    return names


def check_step(name: str, **parameters: Any) -> None:
    """Shapes, missing regions, determinism, no leak, and saving and loading."""
    step = registry().find(name)
    parameters = step.checked(parameters)
    on_arrays.check_parameters(step, parameters)
    if step.kind == "explainer":
        in_analysis.check_explainer(step, parameters)
        return
    on_arrays.CHECKS[step.kind](step, parameters)
    in_analysis.check_in_pipeline(step, parameters)

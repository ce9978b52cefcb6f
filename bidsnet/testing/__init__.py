"""A conformance kit for plugin authors, and a toy cohort. Every built-in step passes the kit.

@pytest.mark.parametrize("name", bidsnet.testing.steps_of("my-package"))
def test_conformance(name):
    bidsnet.testing.check_step(name)
"""

from typing import Any

from bidsnet.pipelines.registry import registry
from bidsnet.testing import in_analysis, on_arrays
from bidsnet.testing.toys import toy_cohort, toy_context, toy_dataset, toy_evaluator, toy_task

__all__ = [
    "check_step",
    "steps_of",
    "toy_cohort",
    "toy_context",
    "toy_dataset",
    "toy_evaluator",
    "toy_task",
]


def steps_of(package: str) -> list[str]:
    """List the steps of a package that `check_step` can check: all but its readers.

    Parameters
    ----------
    package : str
        The name of an installed distribution, or of a plugin given to `register_plugin`.

    Returns
    -------
    list of str

    Examples
    --------
    >>> from bidsnet.testing import steps_of
    >>> steps_of("bidsnet")[:2]
    ['pearson', 'partial']
    """
    steps = [step for step in registry().listed() if step.package == package]
    assert steps, f"{package} has no steps. Install it, with an entry point in the group bidsnet."
    return [step.name for step in steps if step.kind != "reader"]


def check_step(name: str, **parameters: Any) -> None:
    """Check a step's shapes, missing regions, determinism, lack of leaks, and saving.

    Parameters
    ----------
    name : str
    **parameters
        The step's parameters.

    Raises
    ------
    AssertionError
        It says which promise is broken.

    Examples
    --------
    >>> from bidsnet.testing import check_step
    >>> check_step("pca", n_components=3)
    """
    step = registry().find(name)
    parameters = step.check_parameters(parameters)
    on_arrays.check_parameters(step, parameters)
    if step.kind == "explainer":
        in_analysis.check_explainer(step, parameters)
        return
    on_arrays.CHECKS[step.kind](step, parameters)
    in_analysis.check_in_pipeline(step, parameters)

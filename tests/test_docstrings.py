"""Every public name is documented, with an example that runs."""

import doctest
import inspect

import pytest

import bidsnet
import bidsnet.testing
from bidsnet.pipelines.registry import HOOKS, registry

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (bidsnet, bidsnet.testing)
    for name in module.__all__
    if name not in ("hookimpl", "PYBIDS_CONFIG")  # these are instances of others' classes
}
STEPS = [step for kind in HOOKS for step in registry().steps(kind) if step.package == "bidsnet"]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_of_a_public_name_run(name, tmp_path, monkeypatch, plugin):
    monkeypatch.chdir(tmp_path)
    tests = doctest.DocTestFinder().find(PUBLIC[name], name, globs={})
    assert any(test.examples for test in tests), "it has no example"
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    assert sum(runner.run(test).failed for test in tests) == 0


@pytest.mark.parametrize("name", PUBLIC)
def test_public_methods_have_docstrings(name):
    members = vars(PUBLIC[name]) if inspect.isclass(PUBLIC[name]) else {}
    undocumented = [
        member
        for member, value in members.items()
        if not member.startswith("_") and hasattr(value, "__get__") and not value.__doc__
    ]
    assert not undocumented


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_every_parameter_of_a_step_says_what_it_means(step):
    assert step.summary
    assert [name for name in step.defaults if not step.meanings.get(name)] == []

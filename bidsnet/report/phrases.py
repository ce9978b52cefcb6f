"""A step and its parameters, in the words that the step itself declares."""

from collections.abc import Mapping
from typing import Any

from bidsnet import __version__
from bidsnet.pipelines.step_info import StepInfo
from bidsnet.report.markdown import escape

SOFTWARE = f"bidsnet {__version__}"
"""This program. The methods text opens by naming it, so its steps need no further credit."""
_MOST_LISTED = 5


def describe_step(
    step: StepInfo, parameters: Mapping[str, Any], is_continuous: bool = False
) -> str:
    """Return a step's phrase in Markdown or, if it has none, its summary and changed parameters."""
    software = f"{step.package} {step.package_version}".strip()
    if not step.is_registered:
        return f"{escape(' '.join(repr(step.source).split()))}, from {escape(software)}"
    values = {**step.defaults, **parameters}
    words = {name: _describe_parameter(step, name, value) for name, value in values.items()}
    credit = f"{escape(step.name)}, from {escape(software)}"
    text = (step.tags.regression_text if is_continuous else "") or step.tags.methods_text
    if text:
        return text.format(**words) + ("" if software == SOFTWARE else f" ({credit})")
    changed = [name for name, value in parameters.items() if value != step.defaults[name]]
    details = ", ".join([credit, *(f"{escape(name)} = {words[name]}" for name in changed)])
    return f"{escape(step.summary.rstrip('.') or step.name)} ({details})"


def _describe_parameter(step: StepInfo, name: str, value: Any) -> str:
    vocabulary = step.tags.value_words.get(name, {})
    if not isinstance(value, list | tuple):
        return _describe_value(value, vocabulary)
    items = [_describe_value(item, vocabulary) for item in value]
    text = ", ".join(items)
    if len(items) > _MOST_LISTED:
        text = f"{len(items)} values from {items[0]} to {items[-1]}"
    is_tuned = isinstance(value, list) or name in step.tags.searches
    if name in step.tags.sequences:
        is_tuned = all(isinstance(item, tuple) for item in value)
    return f"tuned over {text}" if is_tuned and len(items) > 1 else text


def _describe_value(value: Any, vocabulary: Mapping[str, str]) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(_describe_value(item, vocabulary) for item in value)})"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:g}"
    return vocabulary.get(str(value)) or escape(value)

"""The Boutiques descriptor of the command line, made from the command's own parameters."""

import json
import re
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import typer

from bidsnet import __version__
from bidsnet.cli.arguments import LEVELS
from bidsnet.errors import ExitCode

_EXECUTION_SPECIFICATION = "0.1.0.dev"
# The names that the BIDS execution specification gives to these inputs.
_RESERVED_IDS = {
    "bids_dir": "InputDataset",
    "output_dir": "OutputLocation",
    "level": "AnalysisLevel",
    "participant_label": "SubjectLabel",
    "task": "TaskLabel",
    "version": "ToolVersion",
}
# A platform copies each File to the job beforehand, and these need not exist.
_MADE_BY_THE_RUN = ("output_dir", "work_dir")
_EXIT_MEANINGS = {
    "FAILURE": "Another failure, such as a lost worker.",
    "INVALID_BIDS": "The input is not a BIDS dataset.",
    "UNKNOWN_LEVEL": "The analysis level is unknown.",
    "NOTHING_MATCHED": "A filter matched nothing.",
    "USAGE": "There is a mistake in the options.",
    "BAD_DATA": "The data are bad, or some scans failed while the rest finished.",
    "MISSING_INPUT": "An input is missing.",
    "CANNOT_CREATE": "The output folder cannot be used.",
    "IO": "Reading or writing failed, as on a full disk.",
}


def show_descriptor(context: typer.Context, is_asked: bool) -> None:
    """Print the descriptor and end the command, if `--bids-exec-spec` was given."""
    if is_asked:
        print(json.dumps(_descriptor(context), indent=2))
        raise typer.Exit


def _descriptor(context: typer.Context) -> dict[str, Any]:
    parameters: list[Any] = context.command.get_params(context)
    annotations = get_type_hints(context.command.callback)
    inputs = [
        _describe_input(parameter, annotations.get(parameter.name))
        for parameter in parameters
        if not parameter.hidden and parameter.name != "bids_exec_spec"
    ]
    return {
        "name": "bidsnet",
        "tool-version": __version__,
        "schema-version": "0.5",
        "description": " ".join((context.command.help or "").split()),
        "author": "The bidsnet developers",
        "command-line": " ".join(["bidsnet", *(entry["value-key"] for entry in inputs)]),
        "inputs": inputs,
        "output-files": [
            {
                "id": "OutputDataset",
                "name": "Derivative dataset",
                "description": "Each scan's series and networks, and each analysis in group/.",
                "path-template": "[OutputLocation]",
                "optional": True,  # a dry run writes nothing
            }
        ],
        "error-codes": [
            {"code": code, "description": _EXIT_MEANINGS.get(code.name, _words(code.name) + ".")}
            for code in ExitCode
            if code
        ],
        "tags": {"domain": ["neuroinformatics", "fmri"], "application-type": "bids"},
        "custom": {"BIDSAppSpecVersion": _EXECUTION_SPECIFICATION},
    }


def _describe_input(parameter: Any, annotation: Any) -> dict[str, Any]:
    name = parameter.name
    identifier = _RESERVED_IDS.get(name) or name.title().replace("_", "")
    entry = {
        "id": identifier,
        "name": _words(name),
        "description": parameter.help or _words(name),
        "value-key": f"[{identifier}]",
        "optional": not parameter.required,
        **_describe_type(parameter, annotation),
    }
    if parameter.param_type_name == "option":
        entry["command-line-flag"] = next(flag for flag in parameter.opts if flag.startswith("--"))
    if parameter.multiple:
        entry["list"] = True
    return entry


def _describe_type(parameter: Any, annotation: Any) -> dict[str, Any]:
    while get_origin(annotation) in (list, Union, UnionType):
        annotation = next(part for part in get_args(annotation) if part is not NoneType)
    if getattr(parameter, "is_flag", False):
        return {"type": "Flag"}
    if annotation in (int, float):
        return {"type": "Number", "integer": annotation is int}
    if annotation is Path and parameter.name not in _MADE_BY_THE_RUN:
        return {"type": "File"}
    choices = LEVELS if parameter.name == "level" else get_args(annotation)
    if re.fullmatch(r"[a-z-]+(\|[a-z-]+)+", parameter.metavar or ""):
        choices = parameter.metavar.split("|")
    return {"type": "String"} | ({"value-choices": list(choices)} if choices else {})


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()

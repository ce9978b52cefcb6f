"""Print pip constraints that hold each dependency to the lower bound in pyproject.toml."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in [*project["dependencies"], *project["optional-dependencies"]["dask"]]:
    name, _, lowest = requirement.partition(">=")
    # A constraint may not name extras.
    print(f"{name.partition('[')[0]}=={lowest}")

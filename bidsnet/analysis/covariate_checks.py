"""The target against each covariate, with one value for each person."""

import numpy as np
import pandas as pd

from bidsnet.analysis.design import StudyDesign
from bidsnet.cohort.variables import Variables
from bidsnet.errors import DataError
from bidsnet.io.phenotypes.columns import Subject
from bidsnet.statistics.association import Association, association


def covariate_checks(design: StudyDesign) -> pd.DataFrame:
    """Test each covariate's tie to the target or, under --extremes, to the whole score."""
    people, roles = design.cohort.by_person(), design.roles
    variables, rows = Variables(people).lenient, []
    role_of = {name: role for role, name in roles.usual.items()}
    for name in dict.fromkeys([*roles.covariates, *role_of, *roles.confounds]):
        target = people.labels
        if people.classes.cuts:
            target = variables.numbers(people.target).to_numpy()
        try:
            values = variables.values(name)
            lacking = int(values.isna().sum())
            if people.classes.cuts and not variables.is_quality(name):
                everyone, target = _scores(people.classes.scores)
                values = variables.values(name, everyone)
        except DataError:  # someone who is left out has a value that cannot be read
            continue
        has = values.notna().to_numpy()
        known = values[has].to_numpy(float if values.dtype.kind == "f" else str)
        rows.append((name, role_of.get(name), has.sum(), lacking, *association(known, target[has])))
    return pd.DataFrame(rows, columns=["covariate", "role", "n", "missing", *Association._fields])


def _scores(by_unit: dict[tuple[str, str | None], float]) -> tuple[list[Subject], np.ndarray]:
    """Each person's first score, and whose it is."""
    first = {person: (session, score) for (person, session), score in reversed(by_unit.items())}
    subjects = [Subject(person, [session]) for person, (session, _) in first.items()]
    return subjects, np.array([score for _, score in first.values()])

"""What an explainer or a sweep adds to the results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True, eq=False)
class Finding:
    """A table, ``<name>.tsv``, with its figures and its section of the report.

    Attributes
    ----------
    name : str
        The name of its file, which should start with its explainer's name.
    title : str
        The heading of its section. If that is empty, it has no section.
    caption : str
        What the table shows, in whole sentences.
    table : DataFrame
    columns : mapping
        What each column holds, for the table's JSON sidecar.
    figures : mapping
        matplotlib figures, by the name of their SVG file.
    excerpt : DataFrame or None
        What the report shows of the table.
    cautions : sequence of str
        Sentences for the top of the report.
    summary : sequence of str
        What was found, in sentences that open its section and that the terminal prints.
    methods : sequence of str
        Sentences on what happened in this run. In the methods text they follow its explainer's.

    Examples
    --------
    >>> import bidsnet
    >>> from bidsnet.testing import toy_cohort
    >>> results = bidsnet.evaluate(toy_cohort(), cv=3, explain="demographics")
    >>> results.findings["demographics"].table["variable"].unique().tolist()
    ['participants', 'age', 'mean_fd', 'volumes']
    """

    name: str
    title: str
    caption: str
    table: pd.DataFrame
    columns: Mapping[str, str]
    figures: Mapping[str, Any] = field(default_factory=dict)
    excerpt: pd.DataFrame | None = None
    cautions: Sequence[str] = ()
    summary: Sequence[str] = ()
    methods: Sequence[str] = ()

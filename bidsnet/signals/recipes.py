"""Denoising recipes, and the text that names one: terms and presets joined by `+`."""

import math
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

from bidsnet.errors import UsageError
from bidsnet.util.text import listing, suggest

DEFAULT = "simple"
# The first three are nilearn's presets of those names.
PRESETS = {
    "simple": "cosines+motion=24+wm_csf=2",
    "scrubbing": "cosines+motion=24+wm_csf=8+fd=0.5+dvars=1.5+min_segment=5",
    "compcor": "cosines+motion=24+compcor=all",
    "24P": "cosines+motion=24",
    "36P": "cosines+motion=24+wm_csf=8+gsr=4",
    "hyper-network": "motion=6+wm_csf=2+detrend+high_pass=0.01+low_pass=0.1+drop=10"
    "+max_translation=3+max_rotation=3",
    "population-gcn": "motion=6",
    "none": "",
}
_COUNTS = {
    "cosines": (0, 1),
    "motion": (0, 6, 12, 24),
    "wm_csf": (0, 2, 4, 8),
    "gsr": (0, 1, 2, 4),
    "detrend": (0, 1),
}
_SWITCHES = "cosines", "gsr", "detrend"


@dataclass(frozen=True)
class Recipe:
    """Zero switches a term off. Counts are of regressors: signals, then derivatives, then the
    squares of both."""

    cosines: float = 0
    motion: float = 0
    wm_csf: float = 0
    gsr: float = 0
    compcor: float = 0
    columns: tuple[str, ...] = ()
    detrend: float = 0
    high_pass: float = 0
    low_pass: float = 0
    drop: float = 0
    fd: float = 0
    dvars: float = 0
    min_segment: float = 0
    max_translation: float = 0
    max_rotation: float = 0

    @property
    def name(self) -> str:
        """One spelling for each recipe, from which `parse_recipe` gives it back."""
        for name in (*PRESETS, *(f"{preset}+gsr" for preset in PRESETS)):
            if parse_recipe(name) == self:
                return name
        return self.terms

    @property
    def terms(self) -> str:
        return "+".join(_spelt(key, value) for key, value in vars(self).items() if value)

    @property
    def filters(self) -> bool:
        return bool(self.high_pass or self.low_pass)

    @property
    def needs_confounds(self) -> bool:
        without_table = "detrend", "high_pass", "low_pass", "drop", "min_segment"
        return any(value for key, value in vars(self).items() if key not in without_table)


@cache
def parse_recipe(text: str) -> Recipe:
    """A later term overrides an earlier one."""
    presets = {name.casefold(): terms for name, terms in PRESETS.items()}
    words = [word.strip() for word in text.split("+")]
    if sum(word.casefold() in presets for word in words) > 1:
        raise UsageError(f"--denoise {text} names two presets. Give one, and add terms to it.")
    terms = "+".join(presets.get(word.casefold(), word) for word in words)
    recipe = Recipe(**dict(_term(text, term) for term in terms.split("+") if term))
    if 0 < recipe.low_pass <= recipe.high_pass:
        raise UsageError(f"--denoise {text} lets nothing through. Put high_pass below low_pass.")
    return recipe


def recipe_name(text: str) -> str | None:
    """None if the text is no recipe."""
    try:
        return parse_recipe(text).name
    except UsageError:
        return None


def _term(text: str, term: str) -> tuple[str, Any]:
    key, _, given = (part.strip() for part in term.partition("="))
    key = key.casefold().replace("-", "_")
    known = [field.name for field in fields(Recipe)]
    if key not in known:
        raise UsageError(f"--denoise {text}: {term} is unknown. {suggest(key, [*PRESETS, *known])}")
    if key == "columns" and given:
        return key, tuple(sorted({name.strip() for name in given.split(",")}))
    if key == "compcor" and given == "all":
        return key, math.inf
    try:
        value = float(given) if given or key not in _SWITCHES else 1.0
    except ValueError:
        value = math.nan
    is_count = key in ("compcor", "drop", "min_segment")
    if key in _COUNTS and value not in _COUNTS[key]:
        raise UsageError(f"--denoise {text}: {key} takes one of {listing(_COUNTS[key])}.")
    if not 0 <= value < 1e6 or (is_count and value % 1):
        needed = "NAME,NAME" if key == "columns" else "COUNT" if is_count else "NUMBER"
        raise UsageError(f"--denoise {text}: write {key}={needed}.")
    return key, value


def _spelt(key: str, value: Any) -> str:
    if key == "columns":
        return f"{key}={','.join(value)}"
    if key in _SWITCHES and value == 1:
        return key
    return f"{key}={'all' if value == math.inf else repr(value).removesuffix('.0')}"

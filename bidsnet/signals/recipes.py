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
    """How a run is denoised. Each field is a term of `--denoise`, and zero switches it off.

    `motion`, `wm_csf` and `gsr` count regressors: the signals, then their derivatives, then the
    squares of both.
    """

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
        """The one spelling of this recipe, from which `parse_recipe` gives it back."""
        for name in (*PRESETS, *(f"{preset}+gsr" for preset in PRESETS)):
            if parse_recipe(name) == self:
                return name
        return self.terms

    @property
    def terms(self) -> str:
        """The recipe spelt out term by term, without a preset."""
        return "+".join(_spell_term(key, value) for key, value in vars(self).items() if value)

    @property
    def filters(self) -> bool:
        """Whether the recipe has a high-pass or a low-pass filter."""
        return bool(self.high_pass or self.low_pass)

    @property
    def needs_confounds(self) -> bool:
        """Whether any of its terms needs a table of confounds."""
        without_table = "detrend", "high_pass", "low_pass", "drop", "min_segment"
        return any(value for key, value in vars(self).items() if key not in without_table)


@cache
def parse_recipe(text: str) -> Recipe:
    """Read the text of `--denoise`. A later term overrides an earlier one."""
    presets = {name.casefold(): terms for name, terms in PRESETS.items()}
    words = [word.strip() for word in text.split("+")]
    if sum(word.casefold() in presets for word in words) > 1:
        raise UsageError(f"--denoise {text} names two presets. Give one, and add terms to it.")
    terms = "+".join(presets.get(word.casefold(), word) for word in words)
    recipe = Recipe(**dict(_parse_term(text, term) for term in terms.split("+") if term))
    if 0 < recipe.low_pass <= recipe.high_pass:
        raise UsageError(f"--denoise {text} lets nothing through. Put high_pass below low_pass.")
    return recipe


def recipe_name(text: str) -> str | None:
    """Return the one spelling of the recipe that `text` names, or None if it names none."""
    try:
        return parse_recipe(text).name
    except UsageError:
        return None


def _parse_term(text: str, term: str) -> tuple[str, Any]:
    key, _, argument = (part.strip() for part in term.partition("="))
    key = key.casefold().replace("-", "_")
    known = [field.name for field in fields(Recipe)]
    if key not in known:
        raise UsageError(f"--denoise {text}: {term} is unknown. {suggest(key, [*PRESETS, *known])}")
    if key == "columns" and argument:
        return key, tuple(sorted({name.strip() for name in argument.split(",")}))
    if key == "compcor" and argument == "all":
        return key, math.inf
    try:
        value = float(argument) if argument or key not in _SWITCHES else 1.0
    except ValueError:
        value = math.nan
    is_count = key in ("compcor", "drop", "min_segment")
    if key in _COUNTS and value not in _COUNTS[key]:
        raise UsageError(f"--denoise {text}: {key} takes one of {listing(_COUNTS[key])}.")
    if not 0 <= value < 1e6 or (is_count and value % 1):
        number = "COUNT" if is_count else "NUMBER"
        needed = "NAME,NAME" if key == "columns" else number
        raise UsageError(f"--denoise {text}: write {key}={needed}.")
    return key, value


def _spell_term(key: str, value: Any) -> str:
    if key == "columns":
        return f"{key}=" + ",".join(value)
    if key in _SWITCHES and value == 1:
        return key
    number = "all" if value == math.inf else repr(value).removesuffix(".0")
    return f"{key}={number}"

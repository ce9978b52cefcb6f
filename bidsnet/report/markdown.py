"""Users' text inside the Markdown of the methods section."""

import re

_SPECIAL = re.compile(r"([\\`*_\[\]<>$@&])")


def escape(value: object) -> str:
    """Return a value as text that Markdown shows as it is."""
    return _SPECIAL.sub(r"\\\1", str(value))


def plain_paragraphs(markdown: str) -> list[str]:
    """List the paragraphs without their heading or markup, for the report."""
    cited = re.sub(r"(?<!\\)\[(@[^]]+)\]", lambda found: f"[{found[1].replace('@', '')}]", markdown)
    _heading, *paragraphs = re.sub(r"\\(.)", r"\1", cited).strip().split("\n\n")
    return paragraphs

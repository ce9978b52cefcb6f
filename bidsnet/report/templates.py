"""The templates of all pages. Whatever is filled in is escaped."""

import jinja2


def environment() -> jinja2.Environment:
    """Make the environment that loads the templates."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader("bidsnet.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

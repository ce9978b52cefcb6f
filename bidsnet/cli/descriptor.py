"""The Boutiques descriptor of the command line."""

import typer


def show_descriptor(context: typer.Context, is_asked: bool) -> None:
    if is_asked:
        raise NotImplementedError

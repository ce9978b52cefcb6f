"""The argument habits of BIDS Apps, rewritten into what typer understands."""

import re
from collections.abc import Collection, Sequence

LEVELS = ("participant", "group")


def normalise(
    arguments: Sequence[str], lists: Collection[str], switches: Collection[str], required: int
) -> list[str]:
    """Accept `--n_cpus`, and several values after one of the options in `lists`.

    Such values may run on into the `required` positional arguments, which are then taken back.
    """
    positionals: list[str] = []
    groups: list[tuple[str, list[str]]] = [("", positionals)]
    for index, argument in enumerate(arguments):
        option, values = groups[-1]
        if argument == "--":
            groups.append(("", list(arguments[index + 1 :])))
            break
        if re.match(r"--?[a-zA-Z]", argument):
            name, equals, value = argument.partition("=")
            groups.append((name.replace("_", "-"), [value] if equals else []))
        elif not option or option in lists or not (values or option in switches):
            values.append(argument)
        else:
            groups.append(("", [argument]))

    lacking = required - sum(len(values) for option, values in groups if not option)
    donors = [i for i, (o, values) in enumerate(groups) if o in lists and len(values) > lacking]
    if lacking > 0 and donors:
        donor = next((i for i in donors if groups[i][1][-1] in LEVELS), donors[-1])
        values = groups[donor][1]
        groups.insert(donor + 1, ("", values[-lacking:]))
        del values[-lacking:]

    options = [
        text
        for option, values in groups
        if option
        for text in [f"{option}={value}" for value in values] or [option]
    ]
    # An option without its value goes last, so that typer reports it.
    bare = [text for text in options if "=" not in text and text not in switches]
    rest = [value for option, values in groups if not option for value in values]
    rest = [f"./{value}" if value.startswith("-") else value for value in rest]
    return [*rest, *(text for text in options if text not in bare), *bare[:1]]

"""The argument habits of BIDS Apps, rewritten into what typer understands."""

import re
from collections.abc import Collection, Sequence

LEVELS = ("participant", "group")
_Group = tuple[str, list[str]]
"""An option and its values. Positional arguments have the option ""."""


def normalise(
    arguments: Sequence[str], lists: Collection[str], switches: Collection[str], required: int
) -> list[str]:
    """Accept `--n_cpus`, and several values after one of the options in `lists`.

    Such values may run on into the `required` positional arguments, which are then taken back.
    """
    groups = _group_by_option(arguments, lists, switches)
    lacking = required - sum(len(values) for option, values in groups if not option)
    donors = {i: v for i, (option, v) in enumerate(groups) if option in lists and len(v) > lacking}
    if lacking > 0 and donors:
        # A list that ends in a level is the one that ran on. Without one, it is the last list.
        donor = next((i for i, values in donors.items() if values[-1] in LEVELS), max(donors))
        groups.insert(donor + 1, ("", donors[donor][-lacking:]))
        del donors[donor][-lacking:]

    positionals, options, incomplete = [], [], []
    for option, values in groups:
        if not option:
            positionals += [f"./{value}" if value.startswith("-") else value for value in values]
        elif values or option in switches:
            options += [f"{option}={value}" for value in values] or [option]
        else:
            incomplete.append(option)
    # An option without its value goes last, so that typer reports it.
    return [*positionals, *options, *incomplete[:1]]


def _group_by_option(
    arguments: Sequence[str], lists: Collection[str], switches: Collection[str]
) -> list[_Group]:
    groups: list[_Group] = [("", [])]
    for index, argument in enumerate(arguments):
        if argument == "--":
            return [*groups, ("", list(arguments[index + 1 :]))]
        option, values = groups[-1]
        if re.match(r"--?[a-zA-Z]", argument):
            name, equals, value = argument.partition("=")
            groups.append((name.replace("_", "-"), [value] if equals else []))
        elif option in lists or (not values and option not in switches):
            values.append(argument)
        else:
            groups.append(("", [argument]))
    return groups

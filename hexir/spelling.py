"""Helping with a misspelt name."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 10


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of an error message: the nearest choice, or all of a few, or nothing."""
    known = {_stem(choice): choice for choice in choices}
    if near := difflib.get_close_matches(_stem(word), known):
        completions = (stem for stem in near if stem.startswith(_stem(word)))
        return f"; did you mean '{known[next(completions, near[0])]}'?"
    return (
        f"; the choices are {', '.join(known.values())}" if 0 < len(known) <= _MOST_LISTED else ""
    )


def _stem(name: str) -> str:
    # The prefix alone would make any two ops look alike.
    return name.lower().removeprefix("hexir.")

"""Which of a model's classes are people."""

import re
from collections.abc import Mapping

from crbtrack.errors import InputError, suggest

PEOPLE = {"person", "persons", "people", "pedestrian", "pedestrians", "human"}
PLACEHOLDER = re.compile(r"(label|class)?_?\d+|item|object", re.IGNORECASE)  # what trainers call the unnamed
PERSON_BY_CLASS_COUNT = {1: 0, 80: 0, 91: 1}  # one class; COCO's classes; COCO's category ids, with gaps


def person_classes(names: Mapping[int, str], count: int | None, chosen: str | None) -> list[int]:
    """From the user's choice, else the names, else the number of classes, which some outputs do not show."""
    named = {index: name for index, name in names.items() if not PLACEHOLDER.fullmatch(name)}
    if chosen is not None and chosen.isdecimal():
        found = [int(chosen)]
    elif chosen is not None:
        found = [index for index, name in named.items() if name.lower() == chosen.lower()]
        if not found:
            hint = suggest(chosen, named.values()) if named else "It names none, so give the number."
            raise InputError(f"the model has no class {chosen!r}. {hint}")
    elif named:
        found = [index for index, name in named.items() if name.lower() in PEOPLE]
        if not found:
            hint = suggest("person", named.values())
            raise InputError(f"no class is called 'person'. Name one with the option person=NAME. {hint}")
    elif count is None or count in PERSON_BY_CLASS_COUNT:
        found = [PERSON_BY_CLASS_COUNT[count] if count else 0]
    else:
        raise InputError(f"its {count} classes have no names. Say which is a person: person=NUMBER.")
    if count is not None and not all(0 <= index < count for index in found):
        raise InputError(f"its classes are numbered from 0 to {count - 1}, so {max(found)} is not one.")
    return found

"""Labels that a program made up. Slicer's are `<list>-<number>`, so only the number says which landmark it is."""

import re

_NUMBERED = re.compile(r"(.+-)?(\d{1,9})")


def in_one_list(*sets: list[str]) -> list[list[str]]:
    """The sets of names, with the numbered labels of each spelled as in the first.

    They are left as they are unless most of every set's names are numbered, within one list: `L-1` beside `R-1`
    shows that the words matter.
    """
    lists = [_list_of(names) for names in sets]
    if None in lists or len({str(prefix).casefold() for prefix in lists}) == 1:
        return list(sets)
    spelling = {_number(name): name for name in sets[0]}

    def respelled(name: str) -> str:
        number = _number(name)
        return name if number is None else spelling.get(number, f"{lists[0]}{number}")

    return [list(map(respelled, names)) for names in sets]


def _number(name: str) -> int | None:
    match = _NUMBERED.fullmatch(name.strip())
    return int(match[2]) if match else None


def _list_of(names: list[str]) -> str | None:
    """What stands before the numbers, which is empty for plain numbers."""
    matches = [match for name in names if (match := _NUMBERED.fullmatch(name.strip()))]
    lists = {match[1] or "" for match in matches}
    # Names that count from 0 would pair with their neighbours.
    if 2 * len(matches) <= len(names) or len(lists) > 1 or not all(int(match[2]) for match in matches):
        return None
    return lists.pop()

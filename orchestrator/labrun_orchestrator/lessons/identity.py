"""Keeps the ids of blocks and blanks from one version of a lesson to the next."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from .draft import digest
from .model import Blank, Block

_VALID = re.compile(r"(?!own-)[A-Za-z0-9_-]{1,64}")
_ALIKE = 0.6
_ALIKE_IN_PLACE = 0.25
# A word that more items share than this says little, and following it would cost much.
_COMMON = 10
_CANDIDATES = 5


@dataclass
class _Item:
    id: str
    kind: str
    text: str
    context: str
    cell_id: str | None = None

    @cached_property
    def trigrams(self) -> set[str]:
        text = " ".join(["", *self.text.split(), ""])
        return {text[i : i + 3] for i in range(len(text) - 2)}

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", self.text))


def name_blocks(blocks: Sequence[Block], previous: Sequence[Block]) -> None:
    def items(blocks: Sequence[Block]) -> list[_Item]:
        return [_Item(b.id, b.kind, b.source, b.context, b.cell_id) for b in blocks]

    for block, name in zip(blocks, _ids(items(blocks), items(previous)), strict=True):
        block.id = name


def name_blanks(blanks: Sequence[Blank], previous: Sequence[Blank]) -> None:
    def items(blanks: Sequence[Blank]) -> list[_Item]:
        return [_Item(b.id, "blank", b.place, b.context) for b in blanks]

    for blank, name in zip(blanks, _ids(items(blanks), items(previous)), strict=True):
        blank.id = name


def _ids(new: list[_Item], old: list[_Item]) -> list[str]:
    matches: dict[int, int] = {}
    _match_equal(new, old, matches, lambda item: item.cell_id)
    _match_equal(new, old, matches, lambda item: (item.kind, item.text, item.context))
    _match_equal(new, old, matches, lambda item: (item.kind, item.text))
    _match_alike(new, old, matches)
    # A deleted item's id stays out of use, or its learners' work would turn up in another.
    taken = {item.id for item in old}
    repeats: Counter[str] = Counter()
    ids = []
    for index, item in enumerate(new):
        if index in matches:
            ids.append(old[matches[index]].id)
            continue
        base = digest(f"{item.kind}\n{item.text}\n{item.context}")
        name = item.cell_id if item.cell_id and _VALID.fullmatch(item.cell_id) else base
        while name in taken:
            repeats[base] += 1
            name = f"{base}-{repeats[base]}"
        taken.add(name)
        ids.append(name)
    return ids


def _match_equal(
    new: list[_Item], old: list[_Item], matches: dict[int, int], key: Callable[[_Item], Hashable]
) -> None:
    used = set(matches.values())
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for index, item in enumerate(old):
        if index not in used and key(item) is not None:
            waiting[key(item)].append(index)
    for index, item in enumerate(new):
        if index not in matches and waiting.get(key(item)):
            matches[index] = waiting[key(item)].popleft()


def _match_alike(new: list[_Item], old: list[_Item], matches: dict[int, int]) -> None:
    """Compares each item with a few others only: those in its place or sharing rare words."""
    free = set(range(len(old))) - set(matches.values())
    holders: dict[str, list[int]] = defaultdict(list)
    for index in sorted(free):
        for word in old[index].words | {old[index].context}:
            holders[word].append(index)
    scored = []
    in_place = -1
    for index, item in enumerate(new):
        in_place = matches.get(index, in_place + 1)
        if index in matches:
            continue
        rare = (holders[word] for word in sorted(item.words | {item.context}))
        shared = Counter(other for others in rare if len(others) <= _COMMON for other in others)
        for other in ({n for n, _ in shared.most_common(_CANDIDATES)} | {in_place}) & free:
            same_context = item.context == old[other].context
            # Two different cell ids say that the author made a new cell.
            renewed = item.cell_id and old[other].cell_id
            near = (other == in_place or same_context) and not renewed
            score = _likeness(item, old[other])
            if score >= (_ALIKE_IN_PLACE if near else _ALIKE):
                scored.append((-score - 0.1 * same_context, other != in_place, index, other))
    for *_, index, other in sorted(scored):
        if index not in matches and other in free:
            matches[index] = other
            free.remove(other)


def _likeness(one: _Item, other: _Item) -> float:
    if one.kind != other.kind:
        return 0
    return 2 * len(one.trigrams & other.trigrams) / (len(one.trigrams) + len(other.trigrams) or 1)

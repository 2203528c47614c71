"""Regular expressions that are compiled only if needed. To compile them all takes longer than a cached run."""

import re
from functools import cached_property
from typing import AnyStr, cast

from msgspec import Struct

_ESCAPE_OR_CLASS = re.compile(r"\\[xuU\d]\w*|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]")
_INNERMOST_GROUP = re.compile(r"\([^()]*\)")
_NOT_PLAIN = re.compile(r".(?:[?*+]|\{[\d,]*\})[?+]?|[.^$]")


def deferred(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """As `re.compile`, but at its first use. Call its methods: the functions of `re` do not take it."""
    return cast(re.Pattern[AnyStr], _Deferred(source, flags))


class _Deferred:
    __isabstractmethod__ = False  # an abstract class asks this of each attribute

    def __init__(self, source: str | bytes, flags: int) -> None:
        self.pattern, self._flags = source, flags

    def __getattr__(self, name: str) -> object:
        value = self.__dict__[name] = getattr(re.compile(self.pattern, self._flags), name)
        return value


class Wording(Struct, frozen=True, dict=True):
    """One pattern. Most are never compiled, as most texts lack their plain words."""

    source: str

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(self.source)

    @cached_property
    def words(self) -> list[str]:
        """What every match holds, in lower case, the longest first."""
        rest, groups = _ESCAPE_OR_CLASS.sub(".", self.source), 1
        while groups:
            rest, groups = _INNERMOST_GROUP.subn(".", rest)
        runs = [] if "|" in rest else _NOT_PLAIN.split(rest.lower())
        return sorted(filter(None, runs), key=len, reverse=True)

    @cached_property
    def group_names(self) -> list[str]:
        return re.findall(r"\(\?P<(\w+)>", self.source)

    def may_match(self, lowered: str) -> bool:
        """`lowered` is the text in lower case."""
        return all(map(lowered.__contains__, self.words))

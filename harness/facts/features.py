"""When intrinsics, types, headers and instructions arrived or went."""

import re
from functools import cache

from msgspec import Struct

from harness.facts.tables import read_table
from harness.model.cells import Target, sm_number, version_order
from harness.support.patterns import Wording

_PLAIN_QUOTES = str.maketrans("‘’`“”", "'''\"\"")
_SUGGESTION = re.compile(r"[;,]? [Dd]id you mean [^?\n]{1,300}\?")


class Feature(Struct, frozen=True):
    name: str
    source: str
    min_sm: Target | None = None
    only_sm: tuple[Target, ...] = ()  # where set, no other target has it
    removed_in_sm: Target | None = None  # the first target without it
    everywhere_since: str | None = None  # the release from which `min_sm` no longer holds
    since_cuda: str | None = None
    missing_from: str | None = None  # for what went and came back: the release from which `since_cuda` holds
    removed_in_cuda: str | None = None  # the first release without it
    instead: str | None = None  # a sentence on what to use in its place

    def needs_other_target(self, target: Target, cuda: str | None = None) -> bool:
        """Whether it needs a newer or a specific target, with this toolkit if one is given."""
        if cuda and self.everywhere_since and version_order(cuda) >= version_order(self.everywhere_since):
            return False
        if self.only_sm:
            return target not in self.only_sm
        return self.min_sm is not None and (sm_number(target) or 0) < (sm_number(self.min_sm) or 0)

    def gone_from_target(self, target: Target) -> bool:
        return self.removed_in_sm is not None and (sm_number(target) or 0) >= (sm_number(self.removed_in_sm) or 0)

    def needs_newer_toolkit(self, cuda: str) -> bool:
        return version_order(self.missing_from or "") <= version_order(cuda) < version_order(self.since_cuda or "")

    def gone_from_toolkit(self, cuda: str) -> bool:
        return self.removed_in_cuda is not None and version_order(cuda) >= version_order(self.removed_in_cuda)


class _Row(Struct, frozen=True):
    feature: Feature
    spellings: tuple[Wording, ...]
    names: Wording  # any of them, as a whole word
    context: Wording

    def is_named_in(self, message: str, lowered: str) -> bool:
        is_possible = any(spelling.may_match(lowered) for spelling in self.spellings)
        return bool(is_possible and self.names.pattern.search(message) and self.context.pattern.search(message))


@cache
def _rows() -> tuple[_Row, ...]:
    table = read_table("features")
    rows = []
    for row in table["features"]:
        facts = {key: value for key, value in row.items() if key not in ("names", "context")}
        facts |= {"source": table["sources"][row["source"]], "only_sm": tuple(row.get("only_sm", ()))}
        names = Wording(rf"(?<!\w)(?:{'|'.join(row['names'])})(?!\w)")
        rows.append(_Row(Feature(**facts), tuple(map(Wording, row["names"])), names, Wording(row.get("context", ""))))
    return tuple(rows)


def all_features() -> tuple[Feature, ...]:
    """The rows of features.toml."""
    return tuple(row.feature for row in _rows())


def find_features(message: str) -> tuple[Feature, ...]:
    """What one error message names, the most specific first. Whether that explains the error is for the caller."""
    message = _SUGGESTION.sub("", message.translate(_PLAIN_QUOTES))
    lowered = message.lower()
    return tuple(row.feature for row in _rows() if row.is_named_in(message, lowered))


def tells_apart(name: str, other: str) -> bool:
    """Whether a row knows the one name and not the other, as it does those that went before the index begins."""
    return any(row.names.pattern.fullmatch(name) and not row.names.pattern.fullmatch(other) for row in _rows())

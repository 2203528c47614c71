"""The selectors of `[[expect]]` and `[[exclude]]`: a value, a list, or a comparison."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from harness.matrix.tables import Value
from harness.matrix.targets import numbered_target, parse_targets
from harness.matrix.values import Parser, text_of
from harness.model.cells import version_order
from harness.support.patterns import deferred
from harness.support.spelling import quoted

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISON = deferred(r"(<=|>=|==|!=|<|>|=)\s*([^<>=!,;]+)[,;\s]*")


class Term(Struct, frozen=True):
    relation: str
    value: str

    def holds(self, value: str) -> bool:
        if self.relation in _ORDERS:
            return bool(_ORDERS[self.relation](_numbers(value), _numbers(self.value)))
        return (value == self.value) == (self.relation == "==")


class Selector(Struct, frozen=True):
    """Matches where all the terms of any one alternative hold."""

    alternatives: tuple[tuple[Term, ...], ...]

    def with_value(self, old: str, new: str) -> "Selector":
        def renamed(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            return tuple(Term(term.relation, new) if term.value == old else term for term in terms)

        return Selector(tuple(map(renamed, self.alternatives)))

    def matches(self, value: str | None) -> bool:
        return value is not None and any(all(term.holds(value) for term in terms) for terms in self.alternatives)


def _numbers(value: str) -> tuple[int, ...]:
    """Leaves out the suffix of sm_90a, and makes 13 equal to 13.0."""
    return (*version_order(value), 0, 0)[:3]


def version_bound(text: str) -> str:
    if not re.fullmatch(r"\d{1,3}(\.\d{1,3}){0,2}", text):
        raise ValueError(f'{quoted(text)} is not a version to compare with. Write for example "<12.4".')
    return text


def target_bound(text: str) -> str:
    """A bound need not be a real target, but "<8" is more likely 8.0 than a selector of nothing."""
    target = numbered_target(text)
    if target and 20 <= version_order(target)[0] < 200:
        return target
    first, *others = parse_targets(text)
    if others:
        raise ValueError(f"{quoted(text)} is several targets. Compare with one.")
    return first


def selector(parse: Parser, bound: Callable[[str], str] | None = None, *, schema: Any = str | float) -> Value:
    """`parse` reads the values of an equality, and `bound` the right side of `<` and `>`, where there is an order."""

    def terms(relation: str, value: str) -> list[Term]:
        if relation not in _ORDERS:
            return [Term("!=" if relation == "!=" else "==", parsed) for parsed in parse(value)]
        if bound is None:
            raise ValueError(f'these values have no order, so "{relation}" means nothing. List them.')
        return [Term(relation, bound(value))]

    def alternatives(text: str) -> list[tuple[Term, ...]]:
        text = text.replace("≤", "<=").replace("≥", ">=")
        if text[0] not in "<>=!":
            return [(term,) for term in terms("==", text)]
        if _COMPARISON.sub("", text):
            raise ValueError(f'{quoted(text)} is not a comparison. Write for example "<80" or ">=75, <90".')
        return [tuple(term for relation, value in _COMPARISON.findall(text) for term in terms(relation, value.strip()))]

    def validate(value: object) -> Selector:
        items = value if isinstance(value, list) else [value]
        if not items:
            raise ValueError("an empty list selects nothing. Give a value, or remove the key.")
        found = [terms for item in items for terms in alternatives(text_of(item, numbers=True))]
        _refuse_list_meant_as_range([terms[0] for terms in found if len(terms) == 1])
        return Selector(tuple(found))

    return Value(validate, schema | list[schema])


def _refuse_list_meant_as_range(terms: Sequence[Term]) -> None:
    """A list matches where any item does, so [">=75", "<90"] would match everything."""
    floors = [_numbers(term.value) for term in terms if term.relation in (">", ">=")]
    ceilings = [_numbers(term.value) for term in terms if term.relation in ("<", "<=")]
    exceptions = {term.value for term in terms if term.relation == "!="}
    if len(exceptions) > 1 or (floors and ceilings and min(floors) < max(ceilings)):
        raise ValueError('a list matches where any item does, which here is always. Write one string: ">=75, <90".')

"""GPUs by name: their targets and families."""

import re
from functools import cache

from msgspec import Struct

from harness.facts.tables import read_table
from harness.model.cells import Target, sm_number
from harness.support.patterns import deferred

# Words that never tell one target from another.
_BRAND = deferred(r"\b(?:nvidia|nvida|nvdia|nivida|nvidea|geforce|gforce|tesla|telsa|corporation|grid)+")
_PACKAGING = deferred(
    r"\b(?:gpus?|generation|with|max ?[qp]|design|pcie|sxm\d?|nvl|hbm\de?|dgxs|fhhl|\d+[qc]|"
    r"workstation|server|edition|founders|developer|dev|kit|nvgpu|oem|lhr)\b"
)
# Words that do only where the table has a row with them.
_MEMORY = deferred(r"\b\d+ ?gi?b?\b")
_FASTER = deferred(r"(?<=\d{3})(?:ti|super|tisuper)$|(?<=[1-4]\d[5-8]0)s$")
_LAPTOP = deferred(r"\b(?:laptop|mobile|notebook)\b")
_SAME_IN_LAPTOPS = 60  # before Pascal, a laptop's card had an M in its name, and often another chip
_SERIES = deferred(r"^(?:Jetson|Quadro|RTX|GTX|GT|GRID) ")


class Gpu(Struct, frozen=True):
    name: str  # short, as NVIDIA writes it: "V100", "RTX 4090"
    target: Target
    family: str  # "Volta"
    source: str


@cache
def all_gpus() -> tuple[Gpu, ...]:
    table = read_table("gpus")
    return tuple(
        Gpu(name, target, row["family"], table["source"])
        for target, row in table["targets"].items()
        for name in row["cards"]
    )


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def _spellings(name: str) -> set[str]:
    """With and without its series, and under the series that people take it for: "GTX 3090", "Quadro RTX A6000"."""
    model = _SERIES.sub("", name)
    spellings = {name, model}
    if re.fullmatch(r"(?:RTX|GTX|GT) \d\d[1-9]0|Titan .*", name):
        spellings |= {f"GTX {model}", f"RTX {model}"}
    elif re.match(r"RTX |T\d{3}", name):
        spellings |= {f"Quadro {name}", f"Quadro {model}"} if model[0].isalpha() else {f"Quadro {name}"}
    return {_squeezed(spelling) for spelling in spellings}


@cache
def _by_spelling() -> dict[str, list[Gpu]]:
    """Each spelling with the cards that it may mean. A card's own name means that card alone."""
    table, by_name = read_table("gpus"), {gpu.name: gpu for gpu in all_gpus()}
    names = by_name | {
        other: by_name[name] for row in table["targets"].values() for other, name in row.get("also", {}).items()
    }
    found: dict[str, list[Gpu]] = {}
    for name, gpu in names.items():
        for spelling in _spellings(name):
            found.setdefault(spelling, []).append(gpu)
    found |= {_squeezed(name): [gpu] for name, gpu in names.items()}
    return found | {_squeezed(name): [by_name[each] for each in meant] for name, meant in table["ambiguous"].items()}


def find_gpu(name: str) -> Gpu | None:
    """A whole name as people or nvidia-smi write it: "t4", "Tesla V100-SXM2-16GB", "gtx3090", "3080ti".

    None for a name that we have no row for, and for one that cards of several targets answer to.
    """
    words = re.sub(r"[\W_]+", " ", name.lower())
    cards = _cards_named(words)
    # A family may stand beside the name, but must be the card's own: an "RTX A4000 Ada" is no A4000.
    family = next((gpu.family for gpu in all_gpus() if gpu.family.lower() in words.split()), None)
    if family and not cards:
        cards = [gpu for gpu in _cards_named(words.replace(family.lower(), " ")) if gpu.family == family]
    return cards[0] if len({gpu.target for gpu in cards}) == 1 else None


def _cards_named(words: str) -> list[Gpu]:
    """Leaves out no more words than it must."""
    known, packaged = _by_spelling(), _PACKAGING.sub(" ", words)
    unbranded = _BRAND.sub(" ", packaged)
    model = _FASTER.sub("", _squeezed(_MEMORY.sub(" ", _LAPTOP.sub(" ", unbranded))))
    if _LAPTOP.search(words):
        same = [gpu for gpu in known.get(model, ()) if (sm_number(gpu.target) or 0) >= _SAME_IN_LAPTOPS]
        return known.get(f"{model}m", same)
    return next((known[key] for key in (_squeezed(packaged), _squeezed(unbranded), model) if key in known), [])


def cards_for(target: Target) -> tuple[str, ...]:
    """A few of the best-known cards, best first. `sm_90a` has those of `sm_90`."""
    return tuple(read_table("gpus")["targets"].get(f"sm_{sm_number(target)}", {}).get("cards", ())[:3])


def family_of(target: Target) -> str | None:
    family: str | None = read_table("gpus")["targets"].get(f"sm_{sm_number(target)}", {}).get("family")
    return family

"""Weighs the clues of a thread, and says what the reporter had when the error appeared."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.diagnose.versions import Versions
from harness.facts.gpus import Gpu, find_gpu
from harness.facts.rules import phrase
from harness.facts.toolkits import cuda_for_driver, toolkit_for_isa
from harness.model.cells import Host, Target, sm_number, target_order, version_order
from harness.model.results import ToolchainInfo
from harness.triage.clues import Basis, Clue, read_clues
from harness.triage.posts import Post


class Machine(Struct, frozen=True):
    clues: tuple[Clue, ...]  # those of the post with the error first

    def about(self, topic: str) -> list[Clue]:
        """The strongest first. Of equals, the one that the reporter blames or speaks of."""
        clues = [clue for clue in self.clues if clue.topic == topic]
        spoken_of = {clue.value for clue in clues if clue.basis is Basis.CLAIM and topic == "card"}
        if topic == "torch_cuda":  # one speaks of the build that worked, and of the newer one that does not
            clues.sort(key=lambda clue: version_order(clue.value), reverse=True)
        return sorted(clues, key=lambda clue: (-clue.basis, clue.value not in spoken_of, not clue.blamed))

    def best(self, topic: str) -> Clue | None:
        return next(iter(self.about(topic)), None)

    def value(self, topic: str) -> str | None:
        return next((clue.value for clue in self.about(topic)), None)

    def major(self, topic: str) -> str | None:
        return next((str(version_order(clue.value)[0]) for clue in self.about(topic)), None)

    @property
    def gpu(self) -> Gpu | None:
        return find_gpu(self.value("card") or "")

    @property
    def driver_cuda(self) -> Clue | None:
        """The newest CUDA that the driver supports: as told, or by its version, or by the PTX that it reads."""
        driver, isa = self.best("driver"), self.best("driver_isa")
        derived = [(driver, driver and cuda_for_driver(driver.value)), (isa, isa and toolkit_for_isa(isa.value))]
        clues = (Clue("driver_cuda", cuda, Basis.DERIVED, clue.quote) for clue, cuda in derived if clue and cuda)
        return self.best("driver_cuda") or next(clues, None)

    def toolkit(self, *, bundled: bool = False) -> Clue | None:
        """PyTorch brings its own runtime and NVRTC, but builds extensions with the machine's nvcc."""
        named = self.about("cuda")
        installed = max(named, key=lambda clue: (clue.basis, "." in clue.value), default=None)
        if installed:  # "CUDA 12" in the title, and 12.4 in a path
            installed = next((clue for clue in named if clue.value.startswith(f"{installed.value}.")), installed)
        return (self.best("nvrtc") or self.best("torch_cuda") or installed) if bundled else installed

    @property
    def card_target(self) -> Target | None:
        return next((clue.value for clue in self.card_targets()), None)

    def card_targets(self) -> list[Clue]:
        """The GPUs' own targets. A card's name is surer than the number that its owner gives it."""
        cards = [replace(clue, value=gpu.target) for clue in self.about("card") if (gpu := find_gpu(clue.value))]
        stated = self.best("sm")
        if stated and (not cards or stated.basis > cards[0].basis or stated.value.rstrip("af") == cards[0].value):
            cards = [stated, *(clue for clue in cards if clue.value != stated.value.rstrip("af"))]
        return list({clue.value: clue for clue in cards}.values())

    def failing_targets(self) -> list[Clue]:
        """The targets for which a compile may have failed, the likeliest first. They need not be the card's."""
        built = sorted(self.about("built_sm"), key=lambda clue: target_order(clue.value))
        named = [clue for clue in built if clue.basis is Basis.FAILURE]
        own = [clue for clue in built if sm_number(clue.value) == sm_number(self.card_target or "")]
        return named or [*own, *built, *self.card_targets()]

    def versions(self, compiler: str) -> Versions:
        toolkit, driver = self.toolkit(), self.driver_cuda
        if toolkit and driver and toolkit.basis is Basis.CLAIM and toolkit.value == driver.value:
            toolkit = None  # most often it is nvidia-smi's figure, taken for the toolkit
        cuda, host = toolkit.releases[-1] if toolkit else None, self.value("host") or Host().cpu
        toolchain = ToolchainInfo(compiler, cuda, self.major("clang"), self.major("gcc"), host=host)
        msvc, bundled, torch, starts = map(self.value, ("msvc", "torch_cuda", "torch", "starts"))
        named = {topic: [each.value for each in self.about(topic)] for topic in {clue.topic for clue in self.clues}}
        told, newest = (clue.value if clue else None for clue in (toolkit, driver))
        return Versions(toolchain, self.card_target, msvc, bundled, newest, torch, bool(starts), told, named)


def machine_of(index: int, posts: Sequence[Post], has_error: Sequence[bool]) -> Machine:
    """For the error in `posts[index]`. Other posts count only where they describe that machine at that time."""
    kept = list(read_clues(posts[index]))
    by_another = index and posts[index].by_reporter is not True
    if by_another and (has_error[0] or phrase("another_machine").search(posts[index].text)):
        return Machine(tuple(kept))
    known = {clue.topic for clue in kept}
    for other, post in enumerate(posts):
        if other == index or post.by_reporter is False:
            continue
        if other < index:
            kept += [clue for clue in read_clues(post) if post.by_reporter and clue.topic not in known]
        elif not has_error[other] and not phrase("another_machine").search(post.text):
            # In a post by no one that we can tell, only a tool's output is taken for an answer to a question.
            kept += [clue for clue in read_clues(post) if post.by_reporter or clue.basis is not Basis.CLAIM]
    return Machine(tuple(kept))

"""The result cache: which records may stand for a compile, and where each is kept."""

import contextlib
import hashlib
import io
import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

import harness
from harness.backends.interface import BackendName
from harness.compilers.code_lines import CodeLines, code_lines
from harness.diagnose.controls import explain_control
from harness.diagnose.evidence import hit_a_limit
from harness.diagnose.messages import errors_of
from harness.engine.cache_files import load, mark_used, store, trim
from harness.engine.file_states import NOT_FILES, FileStates
from harness.engine.options import RunOptions
from harness.engine.reuse import after_unseen_edits, is_worth_preprocessing
from harness.engine.units import Assembly, Reads, Record, Unit
from harness.matrix.values import memory_size
from harness.model.cells import Target
from harness.support.errors import InputError, MachineError
from harness.support.files import cache_folder
from harness.support.progress import Progress
from harness.toolchains.provider import Provider, state_folder
from harness.toolchains.recipes import CONTAINERS

DEFAULT_SIZE = "2G"
_VARIANTS = 4  # of one key: the same source file, with its headers in different states


def results_folder() -> Path:
    return cache_folder() / "archmatrix-results"


@cache
def code_digest() -> str:
    """Of all our code and data. A list of the parts that can change an outcome would one day miss one."""
    checksum, buffer = hashlib.sha256(), memoryview(bytearray(1 << 16))
    for top in (Path(harness.__file__).parent, CONTAINERS):
        for folder, children, names in os.walk(top):
            children[:] = sorted(set(children) - {"__pycache__", CONTAINERS.name})
            for name in sorted(names):
                checksum.update(os.fsencode(f"\0{name}\0"))
                with io.FileIO(f"{folder}/{name}") as file:  # with no Path to make, and no new memory to touch
                    while size := file.readinto(buffer):
                        checksum.update(buffer[:size])
    return checksum.hexdigest()


def key_of(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:40]


class Cache:
    def __init__(
        self, provider: Provider, backend: BackendName, states: FileStates, options: RunOptions, progress: Progress
    ) -> None:
        self._provider, self._backend, self._states, self._progress = provider, backend, states, progress
        self._exact, self._only_docker, self._limit = options.exact, options.backend == "docker", _size_limit()
        self._folder = results_folder() if options.cache else None
        # It takes what the cache does not, so that a run that was killed can always carry on.
        self._journal = options.out / ".journal"
        self._readable = [each for each in (self._folder, self._journal) if each and each.is_dir()]
        self._info, self.unit_key = cache(provider.info), cache(self._key_of_unit)
        self._code_lines, self._earlier_sources = cache(self._find_code_lines), cache(self._swap_source)
        self._warned = self._written = False

    def find(self, unit: Unit, target: Target) -> Record | None:
        def suits(record: Record) -> bool:
            lacks_cubin = target in unit.wants_cubin and record.outcome.ending == "built" and not record.cubin
            if record.reads is None or lacks_cubin or (self._exact and not record.whole and not unit.is_control):
                return False
            if self._only_docker and not record.image:  # `auto` made it, with an engine that would not run it
                return False
            return self._states.under(unit.toolchain).hold(unit.root, record.reads)

        key = self._key(unit, target)
        for folder in self._readable:
            if record := _find(folder, key, suits):
                return record
        if unit.is_control and (record := _find(self._controls_folder(unit), key, suits)):
            self._keep(key, record)  # so that the cache alone, restored elsewhere, needs no toolchain
            return record
        for earlier, now in self._earlier(unit, target):
            if record := after_unseen_edits(earlier, unit, target, now, partial(self._code_lines, unit.root)):
                self.add(unit, target, record)
                return record
        return None

    def find_to_preprocess(self, unit: Unit, target: Target) -> tuple[Record, Reads] | None:
        """The cell's latest record, if it may still stand, and what is at its paths now."""
        with contextlib.suppress(MachineError):
            latest = next(self._earlier(unit, target), None) if unit.wants_views else None
            return latest if latest and is_worth_preprocessing(*latest) else None
        return None

    def find_assembly(self, unit: Unit, target: Target) -> Assembly | None:
        """The cell's latest."""
        with contextlib.suppress(MachineError):
            return next((record.assembly for record, _ in self._earlier(unit, target) if record.assembly), None)
        return None

    def add(self, unit: Unit, target: Target, record: Record) -> None:
        if record.reads is None or not self._is_verdict(unit, target, record):
            return
        key = self._key(unit, target)
        short = self._states.shortened(unit.root, record.reads)
        on_host = self._states.shortened(unit.root, record.host_reads)
        record = replace(record, reads=short, device_paths=tuple(path for path in short if path not in on_host))
        self._keep(key, record)
        if unit.is_control:
            with contextlib.suppress(OSError):
                _write(self._controls_folder(unit), key, record)
        elif self._folder:  # what a later edit will be held against
            self._earlier_sources(unit)
            for path, state in short.items():
                if state not in NOT_FILES:
                    self._code_lines(unit.root, path, state)

    def finish(self) -> None:
        """After a whole run."""
        for path in (*self._journal.glob("??/*"), *self._journal.glob("??"), self._journal):
            with contextlib.suppress(OSError):  # a folder that holds anything else stays
                path.rmdir() if path.is_dir() else path.unlink()
        if self._folder and self._written:
            trim(self._folder, self._limit)

    def _earlier(self, unit: Unit, target: Target) -> Iterator[tuple[Record, Reads]]:
        """The cell's records from before an edit, the latest first, each with what is at its paths now."""
        if not self._folder or self._exact or unit.is_control or unit.wants_cubin:
            return
        for source in self._earlier_sources(unit):
            for record in load(self._folder, key_of(self.unit_key(unit), source, target), Record):
                if record.reads is not None and (record.image or not self._only_docker):
                    yield record, self._states.under(unit.toolchain).now(unit.root, record.reads)

    def _swap_source(self, unit: Unit) -> list[str]:
        """The states in which the kernel's own file was last seen, the latest first. Adds the present one."""
        assert self._folder
        key, now = key_of(self.unit_key(unit)), self._states.of(unit.root, unit.kernel.path)
        earlier = load(self._folder, key, str)
        with contextlib.suppress(OSError):
            store(self._folder, key, list(dict.fromkeys([now, *earlier]))[:_VARIANTS])
        return earlier

    def _find_code_lines(self, root: Path, path: str, state: str) -> CodeLines | None:
        """They are kept by the file's content, so that they outlast it."""
        assert self._folder
        key = key_of(code_digest(), "code lines", state)
        if kept := load(self._folder, key, CodeLines):
            mark_used(self._folder, key)
            return kept[0]
        text = self._states.text(root / path, state)
        found = None if text is None else code_lines(text)
        with contextlib.suppress(OSError):
            store(self._folder, key, [found] if found else [])
        return found

    def _keep(self, key: str, record: Record) -> None:
        self._written = True
        for folder in filter(None, (self._folder, self._journal)):
            try:
                return _write(folder, key, record)
            except (OSError, ValueError) as fault:
                if not self._warned:
                    self._warned = True
                    self._progress.note(f"warning: cannot keep a result in {folder}: {fault}")
        return None

    def _is_verdict(self, unit: Unit, target: Target, record: Record) -> bool:
        outcome = record.outcome
        if outcome.ending == "built":
            return True
        if hit_a_limit(outcome, errors_of(outcome, target)):
            return False
        if not unit.is_control:
            return True
        # A control outlives `--no-cache`, so only a refusal that we understand is kept.
        info = self._info(unit.toolchain)
        return outcome.ending == "failed" and explain_control(outcome, info, target, None).status != "error"

    def _controls_folder(self, unit: Unit) -> Path:
        return state_folder(self._info(unit.toolchain).digest or "") / "controls"

    def _key(self, unit: Unit, target: Target) -> str:
        """The source's content is in it too, so that a file's versions do not push each other out."""
        source = unit.text if unit.is_control else self._states.of(unit.root, unit.kernel.path)
        return key_of(self.unit_key(unit), source, target)

    def _key_of_unit(self, unit: Unit) -> str:
        kernel, toolchain = unit.kernel, unit.toolchain
        return key_of(
            code_digest(),
            self._backend,
            toolchain.compiler,
            self._info(toolchain).digest,
            [self._provider.headers_digest(each, toolchain) for each in (kernel, *kernel.link_unlike)],
            replace(kernel, name="", dropped=()),
            sorted(unit.unlinked),
        )


def _size_limit() -> int:
    try:
        return memory_size(os.environ.get("ARCHMATRIX_CACHE_SIZE") or DEFAULT_SIZE)
    except ValueError as error:
        raise InputError(f"ARCHMATRIX_CACHE_SIZE: {error}") from error


def _find(folder: Path, key: str, suits: Callable[[Record], bool]) -> Record | None:
    if record := next(filter(suits, load(folder, key, Record)), None):
        mark_used(folder, key)
    return record


def _write(folder: Path, key: str, record: Record) -> None:
    others = [other for other in load(folder, key, Record) if other.reads != record.reads]
    store(folder, key, [record, *others[: _VARIANTS - 1]])

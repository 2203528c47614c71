"""One compile's place of work, and the spelling of paths on the way in and out."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

from msgspec import Struct, field

from harness.model.builds import VIEW_ORIGIN
from harness.model.cells import HeaderSet, Kernel, Layout
from harness.model.command import Command
from harness.support.files import is_within
from harness.support.patterns import deferred

Side: TypeAlias = Literal["host", "device"]

PRELOADED = "archmatrix-preloaded.so"
# nvcc splits its options at commas, and puts paths between double quotes in shell commands and in PTX.
_MISREAD = deferred(r'[,"$`\\\x00-\x1f\udc80-\udcff]')
_NEVER_SOURCES = ("/dev", "/proc", "/sys")


class Products(Struct, frozen=True):
    ptx: Path | None
    cubin: Path | None
    # What the host side takes from the device side. Two targets that agree in this have the same host compile.
    host_interface: str | None = None


class Workspace(Struct, dict=True):
    root: Path  # of the project
    folder: Path  # empty, for this compile alone
    tools: Path  # our own programs
    layout: Layout
    headers: tuple[HeaderSet, ...]
    target_headers: tuple[str, ...] = ()  # names of the toolkit's headers that let host code see its target
    _aliases: dict[str, str] = field(default_factory=dict)  # a link with a plain name -> the path that it stands for

    @property
    def trace(self) -> Path:
        return self.folder / "trace"

    @cached_property
    def origin(self) -> Path | None:
        """Where `root` is a view, the project to which its files are links. A compiler may print their real paths."""
        link = self.root / VIEW_ORIGIN
        return link.readlink() if link.is_symlink() else None

    @property
    def cwd(self) -> Path:
        return self.folder if is_misread(str(self.root)) else self.root

    @property
    def has_aliases(self) -> bool:
        return bool(self._aliases) or self.cwd != self.root

    @property
    def installed(self) -> list[str]:
        """The folders of the toolchain and of the libraries, but for any that the project lies in."""
        folders = (*self.layout.prefixes.values(), *(str(headers.folder) for headers in self.headers))
        own = [str(folder) for folder in (self.root, self.origin, self.folder) if folder]
        return [folder for folder in folders if not any(is_within(each, folder) for each in own)]

    @property
    def tracing(self) -> dict[str, str]:
        skipped = (*self.layout.prefixes.values(), *_NEVER_SOURCES)
        return {
            "ARCHMATRIX_TRACE": str(self.trace),
            "ARCHMATRIX_TRACE_SKIP": ":".join(skipped),
            "ARCHMATRIX_TRACE_WATCH": f"/{'/'.join(self.target_headers)}/",
        }

    @property
    def environment(self) -> dict[str, str]:
        """The whole of it: a variable of the user's, such as NVCC_APPEND_FLAGS, could change a verdict."""
        given = self.layout.environment
        # LD_PRELOAD cannot hold a space, and the user's home may.
        libraries = ":".join(filter(None, (given.get("LD_LIBRARY_PATH"), str(self.tools))))
        return {
            **given,
            "PATH": ":".join(self.layout.path),
            "LC_ALL": "C",
            "LD_LIBRARY_PATH": libraries,
            "LD_PRELOAD": PRELOADED,
        }

    def command(self, argv: Sequence[str], **variables: str) -> Command:
        environment = {**self.environment, **self.tracing, "TMPDIR": str(self.folder), **variables}
        return Command(argv, str(self.cwd), environment, str(self.folder))

    def request(self, server: Sequence[str], message: dict[str, Any], **variables: str) -> Command:
        where = {"cwd": str(self.cwd), "scratch": str(self.folder), "env": self.tracing}
        return Command(server, str(self.cwd), {**self.environment, **variables}, str(self.folder), {**message, **where})

    def folder_named(self, path: str) -> str:
        """How to give a compiler this folder of the project."""
        if self.cwd == self.root and not is_misread(path):
            return f"./{path}" if path.startswith(("-", "@", "=")) else path
        alias = str(self.folder / f"alias{len(self._aliases)}")
        Path(alias).symlink_to(self.root / path)
        self._aliases[alias] = path
        return alias

    def file_named(self, path: str) -> str:
        """Only its folder can have an alias: a file looks for its headers beside itself."""
        folder, slash, name = path.rpartition("/")
        spelled = self.folder_named(folder or slash or ".")
        return name if spelled == "." and not name.startswith(("-", "@")) else f"{spelled}/{name}"

    def plainly_named(self, source: str) -> str:
        """NVIDIA's tools cannot be given some files, but a preprocessor can include them."""
        path = self.cwd / source
        if not is_misread(source + os.path.realpath(path)):
            return source
        wrapper = self.folder / "wrapper.cu"
        wrapper.write_bytes(os.fsencode(f"#include <{path}>\n" if '"' in str(path) else f'#include "{path}"\n'))
        return str(wrapper)

    def unaliased(self, path: str) -> str:
        for alias, original in self._aliases.items():
            if is_within(path, alias):
                return original + path.removeprefix(alias)
        return path

    def locate(self, printed: str) -> str:
        """A path as a compiler printed it, as it is written in results."""
        path = os.path.normpath(self.root / self.unaliased(printed))
        for folder, name in sorted(self._named_folders(), key=lambda pair: len(pair[0]), reverse=True):
            if is_within(path, folder):
                return name + path.removeprefix(folder) if name else os.path.relpath(path, folder)
        if is_within(path, "/usr") and path == printed:
            return f"<system>{path}"
        return min((os.path.relpath(path, root) for root in (self.root, self.origin) if root), key=len)

    def portable(self, text: str) -> str:
        """Without the folders that differ from run to run, or between checkouts."""
        for alias, original in reversed(self._aliases.items()):
            text = text.replace(f"{alias}/", "" if original == "." else f"{original}/")
        text = text.replace(str(self.folder), "<scratch>")
        roots = "|".join(re.escape(str(root)) for root in (self.root, self.origin) if root)
        return re.sub(rf"(?<![\w./-])(?:{roots})/", "", text)

    def _named_folders(self) -> Iterator[tuple[str, str]]:
        yield str(self.root), ""
        if self.origin:
            yield str(self.origin), ""
        yield str(self.folder), "<scratch>"
        for kind, prefix in self.layout.prefixes.items():
            yield prefix, "<cuda>" if kind == "nvrtc" else f"<{kind}>"
        for header_set in self.headers:
            yield str(header_set.folder), f"<{header_set.name}>"

    def find(self, pattern: str) -> Path | None:
        return next((path for path in sorted(self.folder.glob(pattern)) if path.stat().st_size), None)


def can_have_lines(kernel: Kernel) -> bool:
    """Line information puts the file's name in the PTX, where ptxas reads no escapes."""
    return not re.search(r'["\\]', kernel.path.rpartition("/")[2])


def is_misread(path: str) -> bool:
    return bool(_MISREAD.search(path))


class Settings(Struct, frozen=True):
    """A kernel's own, joined with those of the headers that it asks for, and spelled for its compiler."""

    std: str | None
    define: tuple[str, ...]
    include: tuple[str, ...]
    system_include: tuple[str, ...]
    pre_include: tuple[str, ...]

    @classmethod
    def of(cls, kernel: Kernel, space: Workspace) -> "Settings":
        default = "c++17" if kernel.language == "cuda" else None
        libraries = [str(folder) for headers in space.headers for folder in headers.include]
        given = [macro for headers in space.headers for macro in headers.define if not kernel.recorded]
        return cls(
            kernel.std or next((headers.std for headers in space.headers if headers.std), default),
            # A second definition would warn.
            tuple({macro.partition("=")[0]: macro for macro in (*given, *kernel.define)}.values()),
            tuple(map(space.folder_named, kernel.include)),
            (*map(space.folder_named, kernel.system_include), *libraries),
            tuple(space.file_named(name) if (space.root / name).is_file() else name for name in kernel.pre_include),
        )

    def options(self) -> list[str]:
        """As gcc, clang and nvcc all spell them."""
        return [
            *([f"-std={self.std}"] if self.std else []),
            *(f"-D{macro}" for macro in self.define),
            *(f"-I{folder}" for folder in self.include),
            *(word for folder in self.system_include for word in ("-isystem", folder)),
            *(word for header in self.pre_include for word in ("-include", header)),
        ]

"""HTML and Markdown from MiniJinja templates.

HTML is escaped unless it is marked safe. Markdown has no one way to escape, so its templates say which each value
needs: the filter `text`, `code`, `advice` or `block`.

MiniJinja has no `%` for text. Its `in` looks the key up, so it is always true of a Counter or a defaultdict.
"""

import json
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from minijinja import Environment, escape, safe  # to import Jinja2 would add an eighth to a cached run

from harness.reports import accept_hint, checks, overview
from harness.support.text import clipped, counted, listed, markdown_block, markdown_code, markdown_text, printable

TEMPLATES = Path(__file__).parent / "templates"
MAX_SENTENCE = 600  # in Markdown
_HELPERS = ("cell_name", "commit_of", "label_of", "place", "place_of", "reason_of", "release_word", "state_of", "tally")


def render(name: str, /, *, folder: Path = TEMPLATES, **context: object) -> str:
    """Any page can take the shared look with `<style>{% include "theme.css" %}</style>`."""
    is_markdown = name.endswith(".md")
    page = _environment(folder, is_markdown).render_template(name, **context)
    # A block that has nothing to say leaves no gap.
    return re.sub(r"\n{3,}", "\n\n", page).strip() + "\n" if is_markdown else page


@cache
def _environment(folder: Path, is_markdown: bool) -> Environment:
    filters: dict[str, Callable[..., str]] = {"counted": counted, "listed": listed, "printable": printable}
    filters |= {"text": _text, "code": markdown_code, "advice": _advice, "block": markdown_block, "json": _json}
    return Environment(
        loader=lambda name: (folder / name if (folder / name).exists() else TEMPLATES / name).read_text("utf-8"),
        filters=filters,
        globals={name: getattr(overview, name) for name in _HELPERS}
        | {"words": overview.STATE_WORDS, "accept_hint": accept_hint, "checks": checks},
        auto_escape_callback=lambda _: not is_markdown,
        finalizer=None if is_markdown else _visible,
        undefined_behavior="strict",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def _visible(value: object) -> object:
    # Markup is a subclass of str, and passes as it is. MiniJinja's own escaping would spell out each slash of a path.
    return escape(printable(value, lines=True)) if type(value) is str else NotImplemented


def _json(data: object) -> str:
    """For a <script> element, which no text in it can end."""
    return safe(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"))


def _text(sentence: str) -> str:
    return markdown_text(clipped(sentence, MAX_SENTENCE))


def _advice(sentence: str) -> str:
    """Our own advice marks code with backticks."""
    parts = re.split(r"(?<!\S)`([^`]+)`", clipped(sentence, MAX_SENTENCE))
    return "".join(
        markdown_code(part)
        if index % 2
        else re.sub(r"\S(?:.*\S)?", lambda words: markdown_text(words[0]), printable(part))
        for index, part in enumerate(parts)
    )

"""What can be checked of every page without running it."""

import re
import shlex
from functools import cache
from pathlib import Path

import click
import pytest

from idlegrid.cli import _root
from idlegrid_worker.cli import worker
from tests.support.manual import PAGES, ROOT, RUNNABLE, blocks, prose

_LINK = re.compile(r"\]\((?!https?://)([^)#\s]*)(?:#([^)\s]*))?\)")


@cache
def pages_read_by_tests():
    sources = "".join(path.read_text(encoding="utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    return set(re.findall(r'\b(?:read|Reader)\(\s*"([^"]+\.md)"', sources))


@cache
def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def unknown_in(words):
    """The words of an `idlegrid ...` line that are neither its commands nor their options."""
    command, words = (worker, words[1:]) if words[:1] == ["worker"] else (_root, words)
    context = click.Context(command)
    for word in words[: words.index("--")] if "--" in words else words:
        if word in ("|", "&&", ">", ";"):
            return
        if word.startswith("--"):
            known = {name for each in command.get_params(context) for name in (*each.opts, *each.secondary_opts)}
            if not command.context_settings.get("ignore_unknown_options"):
                yield from {each.partition("=")[0] for each in re.split(r"\\?\|", word) if each[:2] == "--"} - known
        elif isinstance(command, click.Group) and re.fullmatch(r"[a-z][a-z|\\-]*", word):
            found = {name: command.get_command(context, name) for name in re.split(r"\\?\|", word)}
            yield from (name for name, each in found.items() if each is None)
            if None in found.values() or len(found) > 1:
                return
            [command] = found.values()
        elif isinstance(command, click.Group) and not word.startswith("-"):
            return


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands_are_run_by_a_test_or_marked(page):
    assert page in pages_read_by_tests() or not any(block.is_to_be_run for block in blocks(page))
    assert {block.language for block in blocks(page)} <= {*RUNNABLE, "yaml", "json", "ini", "text", ""}


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    broken = []
    for path, anchor in _LINK.findall(prose(page)):
        target = ((ROOT / page).parent / path).resolve() if path else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_that_a_page_names_exist(page):
    in_passing = re.findall(r"`(idlegrid [^`]+)`", prose(page))
    excused = [line for block in blocks(page) if block.excuse for line in re.findall(r"\bidlegrid [a-z].*", block.text)]
    lines = {line: shlex.split(line.rstrip("\\"), comments=True)[1:] for line in in_passing + excused}
    # Not a command, but what a signature begins with.
    lines.pop("idlegrid workflow", None)
    assert {line: unknown for line, words in lines.items() if (unknown := list(unknown_in(words)))} == {}


def test_a_wrong_command_or_option_is_noticed():
    assert list(unknown_in(["token", "create", "--role", "user", "--colour"])) == ["--colour"]
    assert list(unknown_in(["token", "list|burn"])) == ["burn"]


def test_the_readme_leads_to_every_page():
    linked = {path for path, _ in _LINK.findall(prose("README.md"))}
    assert [page for page in PAGES if page.startswith("docs/") and page not in linked] == []


def test_the_pages_that_messages_cite_exist():
    sources = (
        path for top in ("libs", "services") for kind in ("py", "js") for path in (ROOT / top).rglob(f"*.{kind}")
    )
    texts = (path.read_text(encoding="utf-8") for path in sources if "vendor" not in path.parts)
    assert {page for text in texts for page in re.findall(r"docs/[\w-]+\.md", text)} <= set(PAGES)

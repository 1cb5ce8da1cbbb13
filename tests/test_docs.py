"""The README, the docs and the docstrings: their examples run and print what they show.

A page's `python` blocks run in order as one script, in an empty folder. An `output` block shows
what the block before it prints, with ... for any text. A block with `title="NAME"` is saved under
that name instead, and `notest` marks one that can't run here. The `$ evolog` lines of a `console`
block run after the script, and must print any lines that follow them.
"""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from docs import reference

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def runnable(page):
    return [info for info, _ in BLOCK.findall(page.read_text()) if info in ("python", "console")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def assert_shows(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, flags), printed


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_examples_run_and_print_what_they_show(page, tmp_path, start):
    def printed(*arguments):
        process = start(*arguments)
        output, errors = process.communicate()
        assert process.returncode == 0, f"{arguments}\n{errors}"
        return output

    blocks, shown, commands = [], {}, []
    for info, text in BLOCK.findall(page.read_text()):
        if title := re.search(r'title="(.+)"', info):
            (tmp_path / title[1]).write_text(text)
        elif info == "python":
            blocks.append(text)
        elif info == "output":
            shown[len(blocks) - 1] = text
        elif info == "console":
            commands += re.findall(r"^\$ (evolog .*)\n((?:[^$].*\n)*)", text, re.MULTILINE)
    (tmp_path / "page.py").write_text("print(end='\\0', flush=True)\n".join(blocks))
    outputs = printed("page.py").split("\0")
    for block, text in shown.items():
        assert_shows(text, outputs[block])
    for line, text in commands:
        assert_shows(text or "...", printed("-m", *shlex.split(line, comments=True)))


DOCUMENTED = {name: x for name, x in reference.public() if ">>>" in (x.__doc__ or "")}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_docstrings_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, {}, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_reference_is_what_the_docstrings_say():
    assert reference.PAGE.read_text() == reference.text(), "run: python -m docs.reference"


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []

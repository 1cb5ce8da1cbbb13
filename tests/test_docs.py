"""The README and the docs: their examples run, and their links lead somewhere.

A page's `python` blocks run in order as one script, in an empty folder. A block with `title="NAME"`
is saved under that name instead, and `notest` marks one that can't run here. The `$ evolog` lines
of a `console` block run after the script.
"""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def runnable(page):
    return [info for info, _ in BLOCK.findall(page.read_text()) if info in ("python", "console")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, start):
    source, commands = "", []
    for info, text in BLOCK.findall(page.read_text()):
        if title := re.search(r'title="(.+)"', info):
            (tmp_path / title[1]).write_text(text)
        elif info == "python":
            source += text
        elif info == "console":
            lines = re.findall(r"^\$ (evolog .*)", text, re.MULTILINE)
            commands += [["-m", *shlex.split(line, comments=True)] for line in lines]
    (tmp_path / "page.py").write_text(source)
    for arguments in [["page.py"], *commands]:
        process = start(*arguments)
        _, errors = process.communicate()
        assert process.returncode == 0, f"{arguments}\n{errors}"


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", BLOCK.sub("", page.read_text())):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []

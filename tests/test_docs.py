"""The docs' tables are current, their links lead somewhere, and their examples run."""

import re
import shlex
import subprocess
import sys

import pytest

from clipmill.rejections import Reason
from docs import write_flags
from pipelines.flags import recipe_parser
from tests.builds import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_flags_page_is_current():
    assert write_flags.PAGE.read_text() == write_flags.page(), "run `make docs`"


def test_every_reason_is_explained():
    page = (ROOT / "docs/clips.md").read_text()
    assert [reason for reason in Reason if f"`{reason}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_local_build_command_has_real_flags():
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
    ]
    builds = [
        line.partition("clipmill build")[2]
        for line in lines
        if "clipmill build" in line and "--runner" not in line
    ]
    assert builds
    for flags in builds:
        recipe_parser("", "").parse_args(shlex.split(flags, comments=True))


@pytest.mark.slow
def test_the_demo_and_the_examples_that_read_it(tmp_path):
    def call(arguments):
        return subprocess.run(arguments, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    call([sys.executable, ROOT / "examples/make_videos.py", "demo/videos"])
    (flags,) = re.findall(
        r"/clipmill (build --input demo.*)", (ROOT / "Makefile").read_text().replace("\\\n", "")
    )
    assert "Committed" in call(command(*flags.split()))
    examples = [block for page in PAGES for block in blocks(page, "python") if '"demo/' in block]
    assert len(examples) >= 3
    for example in examples:
        call([sys.executable, "-c", example])

"""Runs every Python example in the docs, and checks their commands and links."""

import re
import shlex

import pytest
from support import REPOSITORY

from lightning_rdiv import config
from lightning_rdiv.cli.arguments import parse
from lightning_rdiv.experiments.kinds import make_study

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    names = {"__name__": "example"}
    for code in blocks(page, "python"):
        exec(compile(code, page, "exec"), names)

    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["rdiv"]:
            arguments = parse(words[1:])
            if arguments.command == "run" and arguments.experiment in config.names("experiment"):
                make_study(
                    config.load_experiment(
                        arguments.experiment, config.parse_overrides(arguments.words)
                    )
                )

    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)

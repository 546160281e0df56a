"""The examples in the README and the docs. Each page runs top to bottom in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(text(p))], ids=lambda p: p.stem)
def test_the_examples_run(page, tmp_path):
    """Shell blocks first, then the Python blocks as one script."""
    blocks = BLOCK.findall(text(page))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, program in (("sh", ["bash", "-euo", "pipefail"]), ("python", [sys.executable])):
        script = "\n".join(code for kind, code in blocks if kind == language)
        done = subprocess.run(
            [*program, "-c", script], cwd=tmp_path, env=os.environ | {"PATH": path},
            capture_output=True, text=True,
        )  # fmt: skip
        assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]

"""Every `python` and `sh` block of the manual runs, page by page, in a folder with the demo's inputs."""

import importlib.util
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_snippets_run(page, demo_inputs, tmp_path):
    folder = shutil.copytree(demo_inputs, tmp_path / "work")
    shutil.copytree(ROOT / "examples", folder / "examples")
    # One script a page, so that its Python blocks share their names.
    steps = [
        f"exec(compile({code!r}, {page.name!r}, 'exec'))"
        if language == "python"
        else f"__import__('subprocess').run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        for language, code in BLOCK.findall(page.read_text("utf-8"))
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(steps)],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-1500:] + done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], file


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_equations_map_names_what_exists():
    page = (ROOT / "docs" / "how-it-works.md").read_text("utf-8")
    names = re.findall(r"`((?:radio|geometry|fusion|reid)\.[\w.]+)`", page)
    assert len(names) > 15
    for name in names:
        if "network" not in name or importlib.util.find_spec("torch"):
            pkgutil.resolve_name(f"crbtrack.{name}")

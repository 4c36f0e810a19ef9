"""The manual's examples run as written."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, mypy

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    """Each command, with the output that the page shows for it."""
    joined = "".join(blocks(page, "console")).replace("\\\n", "")
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", joined, re.MULTILINE)


def is_shown(printed, shown):
    """A page may wrap lines, put `...` for a part, or leave out all of the output."""
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    return not shown or re.fullmatch(pattern, " ".join(printed.split()))


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") or commands(p)], ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path):
    for folder in ("fixtures", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    script = "".join(f"{command}\nprintf '\\0'\n" for command, _ in commands(page))
    shell = ["bash", "-euo", "pipefail", "-c", f"exec 2>&1\n{script}"]
    for command in ([sys.executable, "page.py"], shell):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=600)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    for (command, shown), printed in zip(commands(page), done.stdout.split("\0"), strict=False):
        assert is_shown(printed, shown), f"$ {command}\n{printed}"


def test_examples_pass_mypy(tmp_path):
    for page in PAGES:
        (tmp_path / f"page_{page.stem.lower()}.py").write_text("\n".join(blocks(page, "python")))
    assert mypy(tmp_path) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"\]\(.*?\)|[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_look_up_pages_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/write_reference.py", tmp_path], check=True)
    for name in ("api.md", "commands.md"):
        assert (ROOT / "docs" / name).read_text() == (tmp_path / name).read_text(), "run scripts/write_reference.py"


def test_the_list_of_numpy_functions_is_current():
    printed = subprocess.run([sys.executable, ROOT / "scripts/list_numpy.py"], capture_output=True, check=True)
    assert (ROOT / "docs/numpy.md").read_bytes().endswith(printed.stdout), "run scripts/list_numpy.py"


def test_the_list_of_operations_is_current():
    printed = subprocess.run([sys.executable, ROOT / "scripts/list_operations.py"], capture_output=True, check=True)
    assert (ROOT / "docs/operations.md").read_bytes() == printed.stdout

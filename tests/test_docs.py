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
    joined = "".join(blocks(page, "console")).replace("\\\n", "")
    return [line[2:] for line in joined.splitlines() if line.startswith("$ ")]


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") or commands(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    for folder in ("fixtures", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    shell = ["bash", "-euo", "pipefail", "-c", "\n".join(commands(page))]
    for command in ([sys.executable, "page.py"], shell):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=600)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def test_examples_pass_mypy(tmp_path):
    for page in PAGES:
        (tmp_path / f"page_{page.stem.lower()}.py").write_text("\n".join(blocks(page, "python")))
    assert mypy(tmp_path) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_look_up_pages_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/write_reference.py", tmp_path], check=True)
    for name in ("api.md", "commands.md"):
        assert (ROOT / "docs" / name).read_text() == (tmp_path / name).read_text(), "run scripts/write_reference.py"


def test_the_list_of_operations_is_current():
    printed = subprocess.run([sys.executable, ROOT / "scripts/list_operations.py"], capture_output=True, check=True)
    assert (ROOT / "docs/operations.md").read_bytes() == printed.stdout

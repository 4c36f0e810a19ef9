"""What tests share: fixtures on disk, reference tools and the command line."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import spvbin

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "fixtures"


def missing(reason):
    """Skip the test, except in CI, where every reference tool must be present."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def tool(name, *args, stdin=b"", check=True):
    """Run a reference tool and return the finished process."""
    if not shutil.which(name):
        missing(f"{name} is not installed; scripts/test installs it")
    stdin = stdin.encode(errors="surrogateescape") if isinstance(stdin, str) else stdin
    done = subprocess.run([name, *map(str, args)], input=stdin, capture_output=True, timeout=300)
    assert not (check and done.returncode), f"{name}: {(done.stderr or done.stdout).decode(errors='replace')}"
    return done


def need_current_spirv_tools():
    """Call this in a test that compares with spirv-tools 2026.2 itself; Debian's are older."""
    if b"2026.2" not in tool("spirv-dis", "--version").stdout:
        missing("needs spirv-tools 2026.2, which scripts/test takes from conda-forge")


def assert_valid(module, target_env="vulkan1.1"):
    tool("spirv-val", "--target-env", target_env, "-", stdin=bytes(module))


def spvbin_cli(*args, stdin=b"", cwd=None):
    """Run the command line in its own process, and return it finished. A traceback fails the test."""
    command = [sys.executable, "-m", "spvbin", *map(str, args)]
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=cwd, timeout=300)
    assert b"Traceback" not in done.stderr, done.stderr.decode(errors="replace")
    return done


def mypy(folder):
    """What mypy, with its default settings, finds wrong with a user's files in `folder`."""
    command = [sys.executable, "-m", "mypy", "--no-error-summary", "--cache-dir", ROOT / ".mypy_cache/users", "."]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}  # So that it sees spvbin as an installed package.
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode in (0, 1) and not done.stderr, done.stdout + done.stderr
    return [line for line in done.stdout.splitlines() if ": error: " in line]


def shuffled(source):
    """A copy of a module with its ids in another, seeded order."""
    module = spvbin.load(source)
    ids = list(module.renumber().values())
    module.renumber(dict(zip(ids, random.Random(0).sample(ids, len(ids)), strict=True)))
    return module

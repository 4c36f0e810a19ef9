#!/usr/bin/env python3
"""Collect real SPIR-V modules from distribution packages into a folder, for the figures in the manual.

Needs Debian 12 after `apt-get update`, micromamba and spirv-dis. The packages are only unpacked. Their updates change
the corpus a little. The modules keep their packages' licences, so do not commit them.
"""

import argparse
import hashlib
import re
import struct
import subprocess
import sys
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

DEBIAN = """
    chromium-common gamescope gstreamer1.0-plugins-bad intel-opencl-icd libclc-15 libopenxr-utils libqt5quick5
    libqt6multimedia6 libqt6quick3druntimerender6 libqt6quick6 libqt6quickparticles6 libqt6quickshapes6
    libxrdesktop-0.15-0 mesa-vulkan-drivers pocl-tests python-pyopencl-doc qml6-module-qt5compat-graphicaleffects
    vkbasalt vulkan-tools
"""
CONDA_FORGE = "sdl3 vulkan-validation-layers"

# The magic number, version 1.x, any generator and bound, schema 0, and then an OpCapability.
MODULE_START = re.compile(rb"\x03\x02\x23\x07\x00.\x01\x00.{8}\x00{4}(?=\x11\x00\x02\x00)", re.DOTALL)
ZLIB_HEADER = re.compile(rb"\x78[\x9c\xda]")
MAX_PACK_BYTES = 1 << 23
OP_FUNCTION, OP_FUNCTION_END = 54, 56
AFTER_A_FUNCTION = {8: "OpLine", 12: "OpExtInst", OP_FUNCTION: "OpFunction", 317: "OpNoLine"}


def fetch_debian(package, folder):
    subprocess.run(["apt-get", "download", package], cwd=folder, check=True, capture_output=True)
    [archive] = folder.glob("*.deb")
    subprocess.run(["dpkg-deb", "--extract", archive, folder / "files"], check=True)


def fetch_conda(package, folder):
    options = ["--yes", "--no-deps", "--override-channels", "--channel", "conda-forge", "--prefix", folder / "files"]
    subprocess.run(["micromamba", "create", *options, package], check=True, capture_output=True)


def instructions(data, offset):
    """The opcode and the end of each instruction from `offset` on, for as long as the word counts fit."""
    while offset + 4 <= len(data):
        opcode, word_count = struct.unpack_from("<HH", data, offset)
        offset += 4 * word_count
        if not word_count or offset > len(data):
            return
        yield opcode, offset


def embedded_modules(data):
    """A module does not record its length, so each is taken to end with its last function."""
    for header in MODULE_START.finditer(data):
        end, is_outside = None, False
        for opcode, offset in instructions(data, header.end()):
            if is_outside and opcode not in AFTER_A_FUNCTION:
                break
            if opcode in (OP_FUNCTION, OP_FUNCTION_END):
                is_outside = opcode == OP_FUNCTION_END
                end = offset if is_outside else end
        if end:
            yield data[header.start() : end]


def modules(data):
    """The file itself if it is a module. Otherwise those in its data, and in Qt's zlib-compressed shader packs."""
    if MODULE_START.match(data):
        yield data
        return
    yield from embedded_modules(data)
    for header in ZLIB_HEADER.finditer(data):
        with suppress(zlib.error):  # Most matches are chance.
            stream = memoryview(data)[header.start() : header.start() + MAX_PACK_BYTES // 32]
            yield from embedded_modules(zlib.decompressobj().decompress(stream, MAX_PACK_BYTES))


def is_readable(module):
    return not subprocess.run(["spirv-dis", "--raw-id", "-"], input=module, capture_output=True).returncode


def collect(package, fetch, corpus, seen):
    with tempfile.TemporaryDirectory() as scratch:
        fetch(package, Path(scratch))
        files = sorted(path for path in Path(scratch, "files").rglob("*") if path.is_file() and not path.is_symlink())
        for module in (module for path in files for module in modules(path.read_bytes())):
            digest = hashlib.sha256(module).hexdigest()[:12]
            if digest not in seen and is_readable(module):
                seen.add(digest)
                (corpus / package).mkdir(parents=True, exist_ok=True)
                (corpus / package / f"{digest}.spv").write_bytes(module)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    corpus, seen, failed = parser.parse_args().folder, set(), False
    for packages, fetch in ((DEBIAN, fetch_debian), (CONDA_FORGE, fetch_conda)):
        for package in packages.split():
            try:
                collect(package, fetch, corpus, seen)
            except (OSError, subprocess.CalledProcessError) as error:
                print(f"{package} is left out: {error}", file=sys.stderr)
                failed = True
    print(f"{len(seen)} modules")
    return failed


if __name__ == "__main__":
    raise SystemExit(main())

"""`--version` for the commands that stand in for Khronos's tools."""

from __future__ import annotations

import argparse


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # Too slow an import for every run.

        print(f"spvbin {version('spvbin')}")
        parser.exit()


def add_version_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show the version and exit")

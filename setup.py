"""Copies the manual into the wheel, for the window's Help. All else is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent
PLACE = Path("resources/manual")


def manual_files() -> list[tuple[Path, Path]]:
    """Each file, and its place in a build. They keep their layout, so that their links work."""
    patterns = ("README.md", "LICENSE", "docs/*.md", "docs/images/*.png")
    found = (path for pattern in patterns for path in ROOT.glob(pattern))
    return [(path, PLACE / path.relative_to(ROOT)) for path in found]


class BuildWithManual(build_py):
    """Builds the packages, and then adds the manual to the resources."""

    def run(self) -> None:
        super().run()
        shutil.rmtree(
            self.build_lib / PLACE, ignore_errors=True
        )  # An earlier build's may be stale.
        for source, place in manual_files():
            (self.build_lib / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, self.build_lib / place)


if __name__ == "__main__":
    setup(cmdclass={"build_py": BuildWithManual})

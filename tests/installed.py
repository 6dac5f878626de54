"""An installed assay, and a user's shell that finds it. For the tests of what users do outside the checkout."""

import json
import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def make(build, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    # Dependency files name their targets as the build did.
    folder = build.relative_to(ROOT) if build.is_relative_to(ROOT) else build
    command = ["make", "--silent", f"BUILD={folder}", "DEVICE=cpu", *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)


@cache
def moved_installation(build, folder):
    done = make(build, "install", f"DESTDIR={folder}/user's stage", "PREFIX=/opt/assay")
    assert done.returncode == 0, done.stderr
    return (folder / "user's stage/opt/assay").rename(folder / "installed")


@dataclass
class User:
    tree: Path
    folder: Path

    def shell(self, script, status=0, **variables):
        """Runs a script in the user's folder and returns what it prints. With None, any exit status will do."""
        paths = {"PATH": f"{self.tree}/bin:{os.environ['PATH']}", "PKG_CONFIG_PATH": f"{self.tree}/lib/pkgconfig"}
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.folder,
            env=os.environ | paths | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )
        assert status in (None, done.returncode), done.stdout
        return done.stdout

    def results(self, status):
        report = json.loads((self.folder / "assay-reports/results.json").read_text())
        return [result for result in report["results"] if result["status"] == status]


@pytest.fixture
def user(build, tmp_path_factory, tmp_path):
    return User(moved_installation(build, tmp_path_factory.getbasetemp()), tmp_path)

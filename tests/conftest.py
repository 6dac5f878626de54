"""What the end-to-end tests share: the built program, and a way to run it."""

import json
import os
import subprocess
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    out: Path

    @property
    def report(self):
        return json.loads((self.out / "results.json").read_text())

    @property
    def results(self):
        return self.report["results"]


@pytest.fixture(scope="session")
def build():
    return (ROOT / os.environ.get("ASSAY_BUILD", "build")).resolve()


@pytest.fixture
def assay(build, tmp_path):
    """Runs assay. `check` and `bench` get a fresh --out, and the CPU unless they name a device."""
    numbers = count()

    def run(*arguments, env=None, cwd=ROOT):
        words = [str(argument) for argument in arguments]
        out = tmp_path / f"out{next(numbers)}"
        if words[:1] in (["check"], ["bench"]):
            words[1:1] = ["--out", str(out), "--device", "cpu"]
        done = subprocess.run(
            [build / "assay", *words],
            capture_output=True,
            text=True,
            errors="replace",
            cwd=cwd,
            env=os.environ | (env or {}),
            timeout=600,
            check=False,
        )
        return Run(done.returncode, done.stdout, done.stderr, out)

    return run

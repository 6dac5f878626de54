"""What the end-to-end tests share: the built program, and a way to run it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parent.parent
SCHEMA = ROOT.parent / "shared/junit-10.xsd"
BUILD = (ROOT / os.environ.get("ASSAY_BUILD", "build")).resolve()
sys.path.append(str(BUILD / "plugins/python"))  # for the package
# Tests run side by side, so a thread that spins while it waits takes the core that another needs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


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

    @property
    def codes(self):
        return [result.get("code") or result["status"] for result in self.results]

    @property
    def junit(self):
        """The JUnit file's root, which is held to the schema where that lies beside the checkout."""
        if SCHEMA.exists():
            subprocess.run(["xmllint", "--noout", "--schema", SCHEMA, self.out / "junit.xml"], check=True)
        return ElementTree.parse(self.out / "junit.xml").getroot()


def require_pytorch():
    probe = "import importlib.util as found; exit(not found.find_spec('torch'))"
    if subprocess.run(["python3", "-c", probe], check=False).returncode:
        pytest.skip("python3 has no PyTorch")


@pytest.fixture(scope="session")
def build():
    return BUILD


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


@pytest.fixture
def misfit(assay, build):
    """Checks lines with tests/plugins/misfit.c behaving in the given way."""

    def check(behaviour, *lines, options=(), env=None):
        words = [word for line in lines for word in ("-e", line)]
        environment = {"MISFIT": behaviour} | (env or {})
        return assay("check", "--plugin", build / "tests/misfit.so", *words, *options, env=environment)

    return check

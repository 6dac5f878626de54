"""Builds a mutant in a private copy of the tree, with the commands that make would use."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from backends import ROOT, Backend
from mutations import Mutant

# A change that makes two pointer types disagree is no program.
STRICT = "-Werror=incompatible-pointer-types"


class DoesNotCompile(Exception):
    pass


@dataclass(frozen=True)
class Unit:
    """One object of a backend."""

    source: str
    target: str
    command: str
    headers: frozenset[str]


def best_instruction_set() -> str:
    features = set(Path("/proc/cpuinfo").read_text().split())
    if not {"avx2", "fma"} <= features:
        return "plain"
    return "avx512" if {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= features else "avx2"


def read_units(commands: list[str], backend: Backend) -> list[Unit]:
    """The smallest, which build soonest, come first. Those for instruction sets that this host shuns are left out."""
    best = best_instruction_set()
    units = []
    for command in commands:
        found = re.search(rf" -c ({backend.folder}/[^/ ]+) -o (\S+)$", command)
        if found and ("-DSET=" not in command or f"-DSET={best} " in command):
            headers = (ROOT / found[2]).with_suffix(".d").read_text().split()
            strict = f"{command} {STRICT}" if found[1].endswith(".c") else command
            units.append(Unit(found[1], found[2], strict, frozenset(headers)))
    return sorted(units, key=lambda unit: ((ROOT / unit.target).stat().st_size, unit.source))


class PrivateTree:
    """A copy of the kernels and of their build, at the same relative paths, with one mutant's change."""

    def __init__(self, folder: Path, build: Path, backend: Backend, mutant: Mutant) -> None:
        self.folder = folder
        self.build = folder / build
        self.changed: list[str] = []
        commands = (ROOT / build / "commands.txt").read_text().replace("\\\n", " ").splitlines()
        units = read_units(commands, backend)
        self.units = [unit for unit in units if mutant.path in unit.headers]
        self.links = [line for line in commands for name in backend.plugins() if f"link {build}/plugins/{name}" in line]

        shutil.copytree(ROOT / backend.folder, folder / backend.folder)
        shutil.copytree(ROOT / build, self.build, ignore=shutil.ignore_patterns("harness", "reference", "*.d"))
        for shared in "harness", "kernels/common", "kernels/cpu/streaming.h":
            (folder / shared).parent.mkdir(exist_ok=True)
            (folder / shared).symlink_to(ROOT / shared)
        source = folder / mutant.path
        source.write_text(mutant.apply(source.read_text()))

    def compile(self, unit: Unit) -> bool:
        """Says whether the object differs from that of the unchanged source."""
        if subprocess.run(unit.command, shell=True, cwd=self.folder, capture_output=True, check=False).returncode:
            raise DoesNotCompile
        if (self.folder / unit.target).read_bytes() == (ROOT / unit.target).read_bytes():
            return False
        self.changed.append(unit.target)
        return True

    def link(self) -> None:
        """Changed objects go first, since the linker keeps the first copy of an inline function."""
        for command in self.links:
            words = command.split()
            objects = [word for word in words if word.endswith(".o")]
            first = words.index(objects[0])
            words[first : first + len(objects)] = sorted(objects, key=lambda target: target not in self.changed)
            subprocess.run(" ".join(words), shell=True, cwd=self.folder, stdout=subprocess.DEVNULL, check=True)

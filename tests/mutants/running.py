"""Runs the suites' cases on one mutant, up to the first failure or the end of its time."""

import json
import math
import os
import random
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from backends import EVERY_OP, ROOT, Backend, op_of_case, ops_of_source
from building import DoesNotCompile, PrivateTree
from mutations import Mutant
from scoring import Outcome, Status

# simd divides its work only among several threads. Waiting ones must not spin, since they may outnumber the cores.
THREADS = {"cpu": "4"}
FIRST_CHUNK_COST = 100_000
CASE_COST = 2_000  # in elements, for a case that has none
SECONDS_TO_HANG = 1
MOST_SECONDS_TO_HANG = 60
LONGEST_CASE_SECONDS = 3600


@dataclass(frozen=True)
class Case:
    line: str
    op: str
    cost: float  # roughly, in elements


def case_of(line: str) -> Case:
    shapes = re.findall(r" \w+=(\d+(?:x\d+)*)(?=[: ]|$)", re.sub(r" (seed|shifts|shape)=\S+", "", line))
    sizes = [math.prod(map(int, shape.split("x"))) for shape in shapes]
    products = math.prod(sizes[:2]) ** 0.75 / 16 if line.startswith(("matmul", "conv2d")) else 0
    return Case(line, op_of_case(line), CASE_COST + sum(sizes) + products)


def list_cases(build: Path, backend: Backend, glob: str) -> list[Case]:
    """Lists them in a shuffle that favours the cheap ones."""
    command = [str(build / "assay"), "list", "cases", "--device", backend.devices[0], "--filter", glob]
    listed = subprocess.run([*command, *backend.suites], cwd=ROOT, capture_output=True, text=True, check=False)
    if listed.returncode or not listed.stdout:
        sys.exit(f"no cases for {backend.name}: {listed.stderr}")
    generator = random.Random(1)
    cases = [case_of(line) for line in listed.stdout.splitlines()]
    if unknown := {case.op for case in cases}.difference(EVERY_OP.split()):
        sys.exit(f"add these ops to tests/mutants/backends.py: {', '.join(sorted(unknown))}")
    return sorted(cases, key=lambda case: generator.expovariate(1) * case.cost**0.75)


@dataclass(frozen=True)
class Check:
    seconds: float  # of processor time
    failed_case: str = ""
    status: str = ""


def check(build: Path, backend: Backend, device: str, lines: list[str], timeout: float) -> Check:
    with tempfile.TemporaryDirectory() as out:
        suite = Path(out, "chunk.suite")
        suite.write_text("\n".join(lines))
        command = [str(build / "assay"), "check", str(suite), "--device", device, "--backend", backend.name]
        command += ["--fail-fast", "--untimed", "--no-shrink", "--jobs", "1", "--out", out]
        command += ["--timeout", str(math.ceil(timeout))]
        environment = os.environ | {"OMP_NUM_THREADS": THREADS.get(device, "1"), "OMP_WAIT_POLICY": "passive"}
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            _, wait_status, usage = os.wait4(run.pid, 0)
        seconds = usage.ru_utime + usage.ru_stime
        exit_status = os.waitstatus_to_exitcode(wait_status)
        if exit_status == 0:
            return Check(seconds)
        if exit_status != 1:
            print(f"assay could not run {len(lines)} cases on {device} (status {exit_status})", file=sys.stderr)
            return Check(seconds)
        results = json.loads(Path(out, "results.json").read_text())["results"]
    failure = next(result for result in results if result["status"] not in ("pass", "skip"))
    return Check(seconds, failure["case"], failure["status"])


@cache
def check_unchanged(build: Path, backend: Backend, device: str, line: str) -> Check:
    return check(ROOT / build, backend, device, [line], LONGEST_CASE_SECONDS)


class Trial:
    """One mutant against the cases of its backend."""

    def __init__(self, build: Path, backend: Backend, mutant: Mutant, cap: float) -> None:
        self.build = build
        self.backend = backend
        self.mutant = mutant
        self.seconds_left = cap
        self.ran_all = True

    def blames_mutant(self, tree: PrivateTree, device: str, result: Check) -> bool:
        """The unchanged kernel must pass the case, and a hang must not be the fault of a busy machine."""
        unchanged = check_unchanged(self.build, self.backend, device, result.failed_case)
        if unchanged.failed_case:
            sys.exit(f"the unchanged kernel fails on {device}: {result.failed_case}")
        if result.status != "hang":
            return True
        patience = min(30 * unchanged.seconds, MOST_SECONDS_TO_HANG + 5 * unchanged.seconds)
        return bool(check(tree.build, self.backend, device, [result.failed_case], patience).failed_case)

    def first_failure(self, tree: PrivateTree, cases: list[Case], seconds: float) -> str:
        """Runs chunks of growing cost, since most mutants fail at once and each run has its start-up."""
        waiting = cases[::-1]
        chunk_cost: float = FIRST_CHUNK_COST
        while waiting and seconds > 0:
            chunk = [waiting.pop()]
            cost = chunk[0].cost
            while waiting and cost + waiting[-1].cost <= chunk_cost:
                cost += waiting[-1].cost
                chunk.append(waiting.pop())
            timeout = min(SECONDS_TO_HANG + max(case.cost for case in chunk) / 1e6, MOST_SECONDS_TO_HANG)
            spent = 0.0
            for device in self.backend.devices:
                result = check(tree.build, self.backend, device, [case.line for case in chunk], timeout)
                if result.failed_case and self.blames_mutant(tree, device, result):
                    return f"{result.status} on {device}: {result.failed_case}"
                if result.failed_case:
                    self.ran_all = False
                spent += result.seconds
            seconds -= spent
            self.seconds_left -= spent
            chunk_cost = min(3 * chunk_cost, cost * seconds / spent)
        if waiting:
            self.ran_all = False
        return ""

    def run(self, cases: list[Case]) -> Outcome:
        """A header's objects are built one at a time. A case runs as soon as all the code that it uses is built."""
        with tempfile.TemporaryDirectory() as folder:
            tree = PrivateTree(Path(folder), self.build, self.backend, self.mutant)
            sources = list(dict.fromkeys(unit.source for unit in tree.units))
            reached: set[str] = set()
            while sources:
                source = sources.pop(0)
                try:
                    changes = [tree.compile(unit) for unit in tree.units if unit.source == source]
                except DoesNotCompile:
                    return Outcome(Status.NOT_BUILT)
                if any(changes):
                    reached |= ops_of_source(source)
                ready = reached.difference(*map(ops_of_source, sources))
                if not ready:
                    continue
                reached -= ready
                tree.link()
                chosen = [case for case in cases if case.op in ready]
                if failure := self.first_failure(tree, chosen, self.seconds_left / (1 + len(sources))):
                    return Outcome(Status.CAUGHT, failure)
            if not tree.changed:
                return Outcome(Status.SAME_CODE)
        return Outcome(Status.SURVIVED if self.ran_all else Status.OUT_OF_TIME)

"""Estimates the share of faults that the suites catch, from a seeded sample of small changes to assay's own kernels."""

import argparse
import json
import math
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from backends import BACKENDS, ROOT, Backend
from mutations import Mutant, mutants_of, shuffled
from running import Case, Trial, list_cases
from scoring import HOLE, SURVIVORS, Outcome, Status, read_verdicts, summary, verdict_of


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--build", type=Path, default=Path("build/mutants"), help="where `make mutants` has built")
    parser.add_argument("--seed", type=int, default=1, help="of the shuffle")
    parser.add_argument("--start", type=int, default=0, help="the place in each backend's shuffle to start from")
    parser.add_argument("--count", type=int, default=150, help="mutants that build, for each backend")
    parser.add_argument("--cap", type=float, default=2, help="processor seconds of cases for a mutant, or inf")
    parser.add_argument("--recheck", action="store_true", help="rerun a survivor that has no explanation, with no cap")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="mutants at a time")
    parser.add_argument("--resume", action="store_true", help="keep the outcomes that earlier runs have recorded")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="run these mutants in place of a sample")
    parser.add_argument("--filter", default="*", metavar="GLOB", help="run only the cases that match")
    parser.add_argument("--suite", help="run this suite in place of each backend's own")
    parser.add_argument("--backend", choices=[backend.name for backend in BACKENDS], help="mutate only this one")
    return parser.parse_args()


class Journal:
    """The outcomes so far. A mutant's last line holds."""

    def __init__(self, path: Path, resume: bool) -> None:
        self.path = path
        self.outcomes: dict[str, Outcome] = {}
        if resume and path.exists():
            for line in path.read_text().splitlines():
                name, status, failure = json.loads(line)
                self.outcomes[name] = Outcome(Status(status), failure)

    def add(self, mutant: Mutant, outcome: Outcome) -> None:
        with self.path.open("a") as file:
            print(json.dumps([mutant.name, outcome.status.value, outcome.failure]), file=file)


def describe(mutant: Mutant, outcome: Outcome) -> str:
    return f"{mutant.name} {mutant.path}:{mutant.line}: {outcome.failure or outcome.status.value}\n    {mutant.change}"


def run_sample(
    options: argparse.Namespace, backend: Backend, journal: Journal, verdicts: dict[str, str]
) -> dict[Mutant, Outcome]:
    every = [mutant for path in backend.sources() for mutant in mutants_of(path, (ROOT / path).read_text())]
    if options.only:
        waiting = [mutant for mutant in every if mutant.name in options.only]
    else:
        waiting = shuffled(every, options.seed)[options.start :]
    cases: list[Case] = list_cases(options.build, backend, options.filter) if waiting else []

    def run(mutant: Mutant) -> Outcome:
        if mutant.name in journal.outcomes:
            return journal.outcomes[mutant.name]
        outcome = Trial(options.build, backend, mutant, options.cap).run(cases)
        if options.recheck and outcome.status is Status.OUT_OF_TIME and mutant.name not in verdicts:
            outcome = Trial(options.build, backend, mutant, math.inf).run(cases)
        journal.add(mutant, outcome)
        print(describe(mutant, outcome), flush=True)
        return outcome

    sample: dict[Mutant, Outcome] = {}
    taken = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        # A mutant that does not compile gives its place to the next.
        while batch := waiting[taken : taken + options.count - len(sample)]:
            taken += len(batch)
            for mutant, outcome in zip(batch, pool.map(run, batch), strict=True):
                if outcome.status is not Status.NOT_BUILT:
                    sample[mutant] = outcome
    if not options.only:
        print(f"{backend.name}: places {options.start} to {options.start + taken - 1} of {len(every)}")
    return sample


def main() -> None:
    options = parse_arguments()
    os.chdir(ROOT)
    verdicts = read_verdicts(SURVIVORS.read_text())
    journal = Journal(options.build / "outcomes.jsonl", options.resume)
    sample: dict[Mutant, Outcome] = {}
    for backend in BACKENDS:
        if options.backend in (None, backend.name):
            chosen = replace(backend, suites=(options.suite,)) if options.suite else backend
            sample |= run_sample(options, chosen, journal, verdicts)
    for mutant, outcome in sample.items():
        if verdict_of(mutant, outcome, verdicts) == HOLE:
            print("hole" if mutant.name in verdicts else "unexplained", describe(mutant, outcome))
    print(summary(sample, verdicts))


if __name__ == "__main__":
    main()

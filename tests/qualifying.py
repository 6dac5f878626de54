"""Qualifies the simulated cards of tests/card, and reads the results."""

from itertools import count

import pytest

ONE_CASE = ("-e", "add f32 a=64 b=64 fill=signed")
VERDICTS = {0: "accepted", 1: "rejected", 3: "inconclusive", 4: "rejected"}


@pytest.fixture
def qualify(assay, build, tmp_path):
    """`sensors` names the folder of a library's double. The other keywords are the variables of card.h."""
    numbers = count()

    def run(faults="", *options, sensors="nvml", policy=None, out=None, **variables):
        out = out or tmp_path / f"qualified{next(numbers)}"
        words = ["--plugin", build / "tests/card.so", "--device", "card", "--out", out, "--level", "quick"]
        if policy is not None:
            path = tmp_path / "site.policy"
            path.write_bytes(policy if isinstance(policy, bytes) else policy.encode())
            words += ["--policy", path]
        variables |= {"CARD_FAULTS": faults, "LD_LIBRARY_PATH": build / "tests" / sensors}
        done = assay("qualify", *words, *ONE_CASE, *options, env={key: str(value) for key, value in variables.items()})
        done.out = out
        return done

    return run


def stage(run, name):
    return next(stage for stage in run.report["stages"] if stage["name"] == name)


def rows(run, name):
    return {row["name"]: row for row in stage(run, name)["rows"]}


def values(run, name):
    return {key: row["value"] for key, row in rows(run, name).items()}


def reasons(run):
    return "\n".join(reason["text"] for reason in run.report["acceptance"]["reasons"])


def untested(run):
    return "\n".join(run.report["acceptance"]["not_tested"])


def outcome(run):
    """The exit status, and the status of each stage that the verdict blames. The verdict must agree with them."""
    acceptance = run.report["acceptance"]
    assert (acceptance["exit_status"], acceptance["verdict"]) == (run.status, VERDICTS[run.status])
    assert f"assay: {acceptance['verdict'].upper()}" in run.stdout
    return run.status, {reason["stage"]: stage(run, reason["stage"])["status"] for reason in acceptance["reasons"]}

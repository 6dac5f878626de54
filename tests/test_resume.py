"""Nothing is lost: signals, --resume and a full disk."""

import os
import resource
import shutil
import signal
import time

import cards as helpers
import pytest
from cards import verdicts, wait_until

cards = helpers.cards

# Timed cases run one at a time, so six results are in when a card waits at the seventh.
SIZES = "1..12"
CASES = [f"add f32 a={count} b={count} fill=signed timed" for count in range(1, 13)]
FILES = ["junit.xml", "report.html", "report.md", "results.json", "summary.json"]


def stop(cards, number, *options, device="card", **variables):
    with cards.started(
        cards.command("out", *options, sizes=SIZES, device=device), faults="waits@0", **variables
    ) as process:
        wait_until(cards.gate.exists)
        # timeout and schedulers send a signal more than once.
        while process.poll() is None:
            os.killpg(process.pid, number)
            time.sleep(0.001)
        return cards.finish(process, "out")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_whole_reports_that_can_be_resumed(cards, number):
    run = stop(cards, number, before=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    assert run.status == 3 and not run.report["complete"] and run.codes == ["pass"] * 6 + ["not_run"] * 6
    assert sorted(os.listdir(run.out)) == FILES and "interrupted" in run.junit.find(".//error").get("message")
    assert "The run is incomplete" in (run.out / "report.html").read_text()
    run = cards.check("out", "--resume", sizes=SIZES)
    assert run.status == 0 and [result["case"] for result in run.results] == CASES and "interrupted" not in run.report


def test_nohup_is_obeyed(cards):
    with cards.started(["nohup", *cards.command("out", sizes=SIZES)], faults="waits@0") as process:
        wait_until(cards.gate.exists)
        process.send_signal(signal.SIGHUP)
        cards.gate.unlink()
        assert cards.finish(process, "out").status == 0


def test_after_sigkill_only_the_rest_is_run(cards):
    killed = stop(cards, signal.SIGKILL)
    assert not set(os.listdir(killed.out)) & set(FILES[:-1])
    assert "--resume" in cards.run([cards.build / "assay", "report", "out"], "out").stderr
    with (killed.out / "results.json.partial").open("a") as journal:
        journal.write(',\n{"case": "add f32 a=7 b=7 fill=signed timed", "sui')
    run = cards.check("out", "--resume", sizes=SIZES, faults="slow=1@0")
    assert run.status == 0 and [result["case"] for result in run.results] == CASES
    assert [round(result["time_us"]) for result in run.results] == [2000] * 6 + [4000] * 6
    assert sorted(os.listdir(run.out)) == FILES and "It resumes a run" in run.stdout and run.report["ceilings"]


def test_a_failure_outlives_resuming(cards):
    assert cards.check("out", "--fail-fast", sizes=SIZES, faults="bad-add@0").codes[:2] == ["wrong", "not_run"]
    run = cards.check("out", "--resume", sizes=SIZES)
    assert run.status == 1 and run.codes == ["wrong"] + ["pass"] * 11


@pytest.mark.parametrize(
    ("options", "variables", "status", "cause"),
    [
        (["--seed", "2"], {}, 2, "its seed was 1, and is now 2"),
        (["--repeat", "2"], {}, 2, "command or options"),
        (["--filter", "*a=1*"], {}, 2, "differs in its cases"),
        (["--shard", "1/2"], {}, 2, "differs in its shard"),
        ([], {"CARD_NODE": 1}, 2, "its uuid was GPU-0000-0000, and is now GPU-0001-0000"),
        ([], {"CARD_DRIVER": "Simulator 3.0"}, 2, "its driver was Simulator 2.0"),
        ([], {"faults": "unusable"}, 3, "is kept, and cannot be resumed"),
    ],
)
def test_only_the_same_run_is_resumed(cards, options, variables, status, cause):
    journal = stop(cards, signal.SIGKILL).out / "results.json.partial"
    before = journal.read_text()
    run = cards.check("out", "--resume", *options, sizes=SIZES, **variables)
    assert run.status == status and cause in run.stderr and journal.read_text() == before


def test_a_run_that_is_still_going_is_not_resumed(cards):
    with cards.started(cards.command("out", "--resume", sizes=SIZES), faults="waits@0") as process:
        wait_until(cards.gate.exists)
        second = cards.check("out", "--resume", sizes=SIZES)
        cards.gate.unlink()
        assert second.status == 2 and "another run is writing" in second.stderr
        assert cards.finish(process, "out").codes == ["pass"] * 12


def test_a_finished_run_has_nothing_left_to_do(cards, build):
    name = os.fsdecode(b"caf\xe9.safetensors")
    shutil.copy(build / "golden/add/f32.safetensors", cards.folder / name)
    first = cards.check("out", name, "--resume").results
    assert len(first) == 3 and cards.check("out", name, "--resume").results == first


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_cards_of_a_node_stop_and_resume_together(cards, number):
    run = stop(cards, number, device="card:all", CARDS=2)
    if number == signal.SIGINT:
        assert run.status == 3 and verdicts(run)["card-0"] == "inconclusive"
        assert run.report["fleet"]["retest"] and (run.out / "drain.txt").read_text() == ""
    run = cards.check("out", "--resume", sizes=SIZES, device="card:all", CARDS=2)
    assert run.status == 0 and [card["summary"]["passed"] for card in run.report["fleet"]["cards"]] == [12, 12]


def test_a_full_disk_is_an_error_and_the_run_can_be_resumed(cards):
    many = {"sizes": "1..200", "ending": "fill=signed"}
    run = cards.check("out", **many, before=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)))
    assert run.status == 3 and "results.json: File too large" in run.stderr and "--resume" in run.stderr
    assert sorted(os.listdir(run.out)) == ["results.json.partial", "summary.json"]
    run = cards.check("out", "--resume", **many)
    assert run.status == 0 and len({result["case"] for result in run.results}) == len(run.results) == 200

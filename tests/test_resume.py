"""Nothing is lost: signals, --resume and a full disk."""

import json
import os
import resource
import signal

import cards as helpers
import pytest
from cards import verdicts, wait_until

cards = helpers.cards

# Timed cases run one at a time, so six results are in when a card waits at the seventh.
LINE = "neg f32 x={1..12} fill=signed timed"
CASES = [f"neg f32 x={count} fill=signed timed" for count in range(1, 13)]
FILES = ["junit.xml", "report.html", "report.md", "results.json", "summary.json"]


def stop(cards, number, *options, device="card", **variables):
    with cards.started(
        cards.command("out", *options, line=LINE, device=device), CARD_0="waits", **variables
    ) as process:
        wait_until(cards.gate.exists)
        os.killpg(process.pid, number)
        return cards.finish(process, "out")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_whole_reports_that_can_be_resumed(cards, number):
    run = stop(cards, number, before=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    assert run.status == 3 and not run.report["complete"] and run.codes == ["pass"] * 6 + ["not_run"] * 6
    assert sorted(os.listdir(run.out)) == FILES and "interrupted" in run.junit.find(".//error").get("message")
    assert "The run is incomplete" in (run.out / "report.html").read_text()
    run = cards.check("out", "--resume", line=LINE)
    assert run.status == 0 and [result["case"] for result in run.results] == CASES and "interrupted" not in run.report


def test_nohup_is_obeyed(cards):
    with cards.started(["nohup", *cards.command("out", line=LINE)], CARD_0="waits") as process:
        wait_until(cards.gate.exists)
        process.send_signal(signal.SIGHUP)
        cards.gate.unlink()
        assert cards.finish(process, "out").status == 0


def test_after_sigkill_only_the_rest_is_run(cards):
    killed = stop(cards, signal.SIGKILL)
    assert not set(os.listdir(killed.out)) & set(FILES[:-1])
    assert "--resume" in cards.run([cards.build / "assay", "report", "out"], "out").stderr
    with (killed.out / "results.json.partial").open("a") as journal:
        journal.write(',\n{"case": "neg f32 x=7 fill=signed timed", "sui')
    run = cards.check("out", "--resume", line=LINE, CARD_0=2)
    assert run.status == 0 and [result["case"] for result in run.results] == CASES
    assert [round(result["time_us"]) for result in run.results] == [1] * 6 + [2] * 6
    assert sorted(os.listdir(run.out)) == FILES and "It resumes a run" in run.stdout and run.report["ceilings"]


def test_a_failure_outlives_resuming(cards):
    assert cards.check("out", "--fail-fast", line=LINE, CARD_0="wrong").codes[6:8] == ["wrong", "not_run"]
    run = cards.check("out", "--resume", line=LINE)
    assert run.status == 1 and run.codes == ["pass"] * 6 + ["wrong"] + ["pass"] * 5


@pytest.mark.parametrize(
    ("options", "variables", "status", "cause"),
    [
        (["--seed", "2"], {}, 2, "its seed was 1, and is now 2"),
        (["--repeat", "2"], {}, 2, "command or options"),
        (["--filter", "*x=1*"], {}, 2, "differs in its cases"),
        (["--shard", "1/2"], {}, 2, "differs in its shard"),
        ([], {"CARDS_FIRST": 1}, 2, "its uuid was CARD-0, and is now CARD-1"),
        ([], {"CARDS_DRIVER": "2.0"}, 2, "its driver was 1.0"),
        ([], {"CARD_0": "broken"}, 3, "is kept, and cannot be resumed"),
    ],
)
def test_only_the_same_run_is_resumed(cards, options, variables, status, cause):
    journal = stop(cards, signal.SIGKILL).out / "results.json.partial"
    before = journal.read_text()
    run = cards.check("out", "--resume", *options, line=LINE, **variables)
    assert run.status == status and cause in run.stderr and journal.read_text() == before


def test_a_run_that_is_still_going_is_not_resumed(cards):
    with cards.started(cards.command("out", "--resume", line=LINE), CARD_0="waits") as process:
        wait_until(cards.gate.exists)
        second = cards.check("out", "--resume", line=LINE)
        cards.gate.unlink()
        assert second.status == 2 and "another run is writing" in second.stderr
        assert cards.finish(process, "out").codes == ["pass"] * 12


def test_golden_files_of_one_name_are_each_resumed(cards, build):
    for folder in "ab":
        (cards.folder / folder).mkdir()
        (cards.folder / folder / "x.safetensors").write_bytes((build / "golden/neg/f32.safetensors").read_bytes())
    command = cards.command("out", "a", "b", "--resume")
    report = cards.run(command, "out").report
    report["results"] = [result for result in report["results"] if not result["suite"].startswith("b/")]
    (cards.folder / "out/results.json").write_text(json.dumps(report))
    ran = [result["suite"] for result in cards.run(command, "out").results if result["backend"] == "mine"]
    assert sorted(ran) == ["-e", "-e", "a/x.safetensors", "b/x.safetensors"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_cards_of_a_node_stop_and_resume_together(cards, number):
    run = stop(cards, number, device="card:all", CARDS=2)
    if number == signal.SIGINT:
        assert run.status == 3 and verdicts(run)["card-0"] == "inconclusive"
        assert run.report["fleet"]["retest"] and (run.out / "drain.txt").read_text() == ""
    run = cards.check("out", "--resume", line=LINE, device="card:all", CARDS=2)
    assert run.status == 0 and [card["summary"]["passed"] for card in run.report["fleet"]["cards"]] == [12, 12]


def test_a_full_disk_is_an_error_and_the_run_can_be_resumed(cards):
    line = "neg f32 x={1..200} fill=signed"
    run = cards.check("out", line=line, before=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)))
    assert run.status == 3 and "results.json: File too large" in run.stderr and "--resume" in run.stderr
    assert sorted(os.listdir(run.out)) == ["results.json.partial", "summary.json"]
    run = cards.check("out", "--resume", line=line)
    assert run.status == 0 and len({result["case"] for result in run.results}) == len(run.results) == 200

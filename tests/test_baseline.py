"""--baseline and `assay compare`."""

import json
import shlex

import cards as helpers
import pytest
from cards import verdicts, words

cards = helpers.cards


def edit(run, change):
    report = run.report
    change(report)
    (run.out / "results.json").write_text(json.dumps(report))


@pytest.mark.parametrize(
    ("factor", "options", "status"),
    [(0.5, [], 0), (1.04, [], 0), (1.06, [], 4), (1.1, ["--tolerance", "12%"], 0), (1.04, ["--tolerance", "3"], 4)],
)
def test_a_case_is_held_against_its_baseline(cards, factor, options, status):
    good = cards.check("good")
    run = cards.check("now", "--baseline", "good/results.json", *options, faults=f"slow={factor - 1}")
    assert run.status == status and run.codes == ["slow" if status else "pass"] * 2
    assert [result["baseline_us"] for result in run.results] == [result["time_us"] for result in good.results]
    assert [failure.get("type") for failure in run.junit.iter("failure")] == ["slow"] * bool(status)


def test_bench_holds_the_cases_that_the_baseline_has(cards):
    cards.check("good")
    run = cards.check("now", "--baseline", "good", verb="bench", faults="slow=0.1")
    assert run.status == 4 and "Of 4 timings, 2 were held" in run.stdout and "CPU against GPU" in run.stdout


def test_the_repro_of_a_slow_case_is_slow_again(cards):
    cards.check("good")
    run = cards.check("now", "--baseline", "good", faults="slow=0.1")
    assert "10.0% slower than the baseline, where 5.1% is allowed" in run.stdout
    repro = shlex.split(run.results[0]["failure"]["repro"])
    assert [cards.run(repro, "assay-reports", faults=f"slow={factor - 1}").status for factor in (1.1, 1)] == [4, 0]


def test_measured_noise_widens_the_allowance(cards):
    edit(cards.check("good"), lambda report: report["results"][0].update(noise=0.12))
    assert cards.check("now", "--baseline", "good", faults="slow=0.1").codes == ["pass", "slow"]


@pytest.mark.parametrize(("microseconds", "status"), [(11.6, 0), (12.4, 0), (12.6, 4)])
def test_a_brief_case_may_drift_by_two_microseconds(cards, microseconds, status):
    cards.check("good", faults="brief")
    assert cards.check("now", "--baseline", "good", faults=f"brief slow={microseconds / 10 - 1}").status == status


def test_wrong_outranks_slow_and_is_no_baseline(cards):
    cards.check("good")
    assert cards.check("bad", "--baseline", "good", faults="bad-add").status == 1
    run = cards.check("now", "--baseline", "bad")
    assert run.status == 2 and "holds no speed" in run.stderr


def test_another_model_is_refused_unless_forced(cards):
    cards.check("good", CARD_MODEL="Card Two")
    run = cards.check("now", "--baseline", "good", faults="slow=0.1")
    assert run.status == 2 and "'Card Two', where this is 'Simulated Card 4MB'" in run.stderr and not run.out.exists()
    assert cards.check("now", "--baseline", "good", "--force", faults="slow=0.1").status == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--baseline", "absent.json"], "cannot read absent.json"),
        (["--baseline", "good/junit.xml"], "not a results file"),
        (["--baseline", "good", "--untimed"], "none of the cases that this run times"),
        (["--baseline", "good", "--tolerance", "-1"], "not a percentage"),
    ],
)
def test_a_baseline_that_would_hold_nothing_is_refused(cards, options, cause):
    cards.check("good")
    run = cards.check("now", *options)
    assert run.status == 2 and cause in run.stderr


@pytest.mark.parametrize("device", ["card", "card:all"])
@pytest.mark.parametrize("baseline", ["good", "./good/results.json"])
def test_a_run_does_not_replace_its_own_baseline(cards, device, baseline):
    before = cards.check("good", device=device).report
    run = cards.check("good", "--baseline", baseline, device=device)
    assert run.status == 2 and "would replace its baseline" in run.stderr and run.report == before


def test_a_baseline_may_be_saved_by_an_editor(cards):
    text = json.dumps(cards.check("good").report, indent=2, sort_keys=True)
    (cards.folder / "saved.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert [
        cards.check("now", "--baseline", "saved.json", faults=f"slow={factor - 1}").status for factor in (1, 1.1)
    ] == [0, 4]


def test_a_fleet_is_a_baseline_for_its_own_cards_and_for_new_ones(cards):
    assert cards.check("fleet", device="card:all", CARDS=3, faults="slow=-0.1@1").status == 0
    run = cards.check("now", "--baseline", "fleet", device="card:all", CARDS=3)
    assert verdicts(run) == {"card-0": "pass", "card-1": "slow", "card-2": "pass"}
    assert [cards.check("new", "--baseline", "fleet", CARD_NODE=8, faults=f).status for f in ("", "slow=0.1")] == [0, 4]


@pytest.mark.parametrize(
    ("change", "status", "told"),
    [
        ({}, 0, "NO REGRESSION"),
        ({"CARD_DRIVER": "Simulator 3.0"}, 0, "driver Simulator 2.0 Simulator 3.0"),
        ({"faults": "slow=-0.5"}, 0, "2.00 ms 1.00 ms 100.0% faster"),
        ({"faults": "slow=0.1"}, 4, "plain: add f32 a=7 b=7 2.00 ms 2.20 ms 10.0% slower"),
        ({"faults": "slow=0.1", "CARD_MODEL": "Card Two"}, 0, "10.0% slower, on another model"),
        ({"faults": "bad-add"}, 1, "add f32 a=7 b=7 fill=signed timed pass wrong"),
        ({"sizes": "7,8"}, 3, "add f32 a=1000 b=1000 fill=signed timed pass absent"),
        ({"faults": "unusable"}, 3, "does not answer"),
    ],
)
def test_compare_tells_what_changed(cards, change, status, told):
    cards.check("before")
    cards.check("after", **change)
    run = cards.compare("before/results.json", "after", "--out", "changes")
    assert run.status == status and told in words(run.stdout)
    assert all(run.stdout.splitlines()[-1] in (run.out / name).read_text() for name in ["compare.md", "compare.html"])


def test_compare_does_not_blame_old_failures(cards):
    cards.check("bad", faults="bad-add")
    cards.check("good")
    still, fixed = cards.compare("bad", "bad"), cards.compare("bad", "good")
    assert still.status == 0 and "2 cases failed in both" in still.stdout
    assert fixed.status == 0 and "timed wrong pass" in words(fixed.stdout)


def test_compare_shows_a_bound_that_is_used_more(cards):
    cards.check("before")
    edit(cards.check("after"), lambda report: report["results"][0].update(bound_used=0.8))
    assert "add f32 a=7 b=7 fill=signed timed 0.0% 80.0%" in words(cards.compare("before", "after").stdout)


def test_compare_pairs_fleets_by_uuid(cards):
    """The cards change slots, so pairing by place would find the first one 25% slower."""
    for out, numbers, driver in [("before", [0, 1, 2], "Simulator 2.0"), ("after", [1, 0, 3], "Simulator 3.0")]:
        for slot, number in enumerate(numbers):
            cards.check(f"{out}/{slot}", CARD_NODE=number, CARD_DRIVER=driver, faults="" if number else "slow=-0.2")
        assert cards.merge(out).status == 0
    run = cards.compare("before", "after")
    text = words(run.stdout)
    assert run.status == 3 and "2 cards paired by UUID" in text and "0 in speed" in text
    assert "the card GPU-0002-0000 accepted absent" in text and "Cards that are new: 1" in text
    assert text.count("driver Simulator 2.0 Simulator 3.0") == 1
    for slot in range(3):
        cards.check(f"after/{slot}", CARD_NODE=slot)
    cards.merge("after")
    assert cards.compare("before", "after").status == 4


@pytest.mark.parametrize(("other", "cause"), [("absent", "cannot read absent"), ("--force", "takes two")])
def test_compare_needs_two_runs(cards, other, cause):
    cards.check("before")
    run = cards.compare("before", other)
    assert run.status == 2 and cause in run.stderr

"""The qualification of whole nodes and fleets: blame, common terms, and retests."""

import os
import re

import cards as helpers
import pytest
from cards import MPIRUN, drained, launch, node, srun, uuids, verdicts, wait_until, words

cards = helpers.cards

QUICK = ["--level", "quick"]


def test_a_qualification_is_rejected_when_a_rank_dies(cards):
    """The card's fault kills its rank in the memory stage. With --enable-recovery, mpirun lets the others go on."""
    command = [*MPIRUN, "--enable-recovery", "-n", "3", *cards.command("out", *QUICK, "--resume", verb="qualify")]
    cards.run(command, "out", CARDS=3, faults="dies@1")
    run = cards.merge("out")
    assert run.status == 1 and run.codes == ["pass", "crash", "pass"] and drained(run) == os.uname().nodename
    assert run.report["acceptance"]["verdict"] == "rejected" and "assay: REJECTED" in run.stdout
    assert run.results[1]["reason"].startswith("run: the run never finished")
    cards.run(command, "out", CARDS=3)
    assert "assay: ACCEPTED" in cards.merge("out").stdout


def test_a_missing_card_rejects_its_node_and_not_the_other_cards(cards):
    (cards.folder / "order").write_text("gpus per node = 2\n")
    ranks = [node(0, 2), node(1, 2, count=1)]
    run = launch(cards, ranks, *QUICK, "--policy", "order", device="card:all", verb="qualify")
    assert run.status == 1 and run.report["fleet"]["nodes"] == {"gpu01": "accepted", "gpu02": "rejected"}
    assert verdicts(run)["rank-1/card-0"] == "pass" and verdicts(run)["the node"] == "wrong" and len(run.codes) == 4


def test_ranks_that_each_take_a_card_must_cover_the_node(cards):
    (cards.folder / "order").write_text("gpus per node = 3\n")
    ranks = [srun(rank, 1, 2) | {"CARDS": 3} for rank in range(2)]
    run = launch(cards, ranks, *QUICK, "--policy", "order", verb="qualify")
    assert run.status == 3 and "only 2 of its 3 cards were tested" in run.results[-1]["reason"]


def test_a_stage_has_outliers_too_and_a_lesser_run_is_not_signed_for(cards):
    ranks = [node(0, 2), node(1, 2, faults="slow-memory=0.1@1")]
    run = launch(cards, ranks, *QUICK, device="card:all", verb="qualify")
    assert run.status == 4 and drained(run) == "gpu02" and "bandwidth/copy is 10.0% slower" in run.results[3]["reason"]
    cards.check("out/z", CARD_NODE=9)
    assert verdicts(cards.merge("out"))["z"] == "inconclusive"


def test_a_fleet_names_the_installed_driver_and_all_that_was_not_tested(cards):
    """The device itself gives only the version of its driver's interface, as CUDA does."""
    run = launch(cards, [node(0, 2), node(1, 2, faults="no-probes@1")], *QUICK, device="card:all", verb="qualify")
    assert "driver 580.12.01 all" in words(run.stdout)
    lists = [set(card["acceptance"]["not_tested"]) for card in run.report["fleet"]["cards"]]
    assert lists[0] < set(run.report["acceptance"]["not_tested"]) == set.union(*lists)


def qualify_nodes(cards, ranks, *options):
    return launch(cards, ranks, *QUICK, "--stages", "bandwidth", *options, device="card:all", verb="qualify")


def qualify_node(cards, *options, out="out", **variables):
    return cards.check(out, *QUICK, "--stages", "bandwidth", *options, device="card:all", verb="qualify", **variables)


def alone(number, **variables):
    """A later job on one of the nodes."""
    name = f"gpu{number + 1:02}"
    return node(0, 1) | {"SLURM_JOB_ID": 8, "CARD_NODE": number, "SLURMD_NODENAME": name} | variables


@pytest.mark.parametrize(
    ("faults", "codes", "text"),
    [
        ("bad-peer=2", ["pass", "pass", "wrong", "pass"], "between it and 3 other cards"),
        ("bad-peer=2 bad-add@0", ["wrong", "pass", "wrong", "pass"], "between it and 3 other cards"),
        ("bad-peer=2@1", ["pass", "inconclusive", "inconclusive", "pass", "wrong"], "between its cards 1 and 2"),
        ("slow-peer=2 slow-peers@2", ["pass", "pass", "slow", "pass"], "between cards is 900.0% slower"),
        ("slow-link=9@1 slow-link=0.3@3", ["pass", "slow", "pass", "pass"], "5 GB/s against 44"),
    ],
)
def test_a_bad_link_is_put_down_to_what_its_failures_share(cards, faults, codes, text):
    run = qualify_node(cards, CARDS=4, faults=faults)
    assert run.codes == codes and text in words(run.stdout) and drained(run) == os.uname().nodename


def test_the_cards_of_a_node_keep_in_step_and_take_turns_on_their_links(cards):
    command = cards.command("out", *QUICK, device="card:all", verb="qualify")
    with cards.started(command, CARDS=3, faults="waits@0 jealous") as process:
        wait_until(cards.gate.exists)
        ahead = [process.stderr.readline() for _ in range(2)]
        cards.gate.unlink()
        ended = [line.split(": ")[2] for line in [*ahead, *process.stderr]]
        assert process.wait() == 0
    order = ["conformance", "numerics", "memory", "bandwidth", "links", "collectives", "compute", "soak"]
    assert ended == [name for name in order for _ in range(3)]


@pytest.mark.parametrize(
    ("first", "second", "text"),
    [
        (["--policy", "order"], [], "it ran under no policy"),
        (["--policy", "order"], ["--policy", "lax"], "it ran under other rules"),
        (["--duration", "60"], ["--duration", "1"], "its soak was of 1 s, where the fleet's is of 60 s"),
        (["--policy", "order"], ["--policy", "retyped"], None),
    ],
)
def test_all_cards_must_have_run_under_the_same_terms(cards, first, second, text):
    for name, rule in {"order": "temperature = 85", "lax": "temperature = 95", "retyped": "Temperature<=85 C"}.items():
        (cards.folder / name).write_text(rule)
    for number, options in enumerate([first, second]):
        cards.check(f"out/{number}", *QUICK, "--stages", "soak", *options, verb="qualify", **alone(number))
    run = cards.merge("out")
    assert run.codes == ["pass", "inconclusive" if text else "pass"]
    assert (text or "Policy: order (temperature: at most 85 C)") in words(run.stdout)


def test_a_retest_replaces_only_its_own_node_and_keeps_the_evidence(cards):
    ranks = [node(0, 3, faults="bad-add@0"), node(1, 3, faults="lanes=1@1"), node(2, 3)]
    assert drained(qualify_nodes(cards, ranks)) == "gpu[01-02]"
    # One task of srun stands alone, and merges the folder by itself.
    retest = qualify_node(cards, **alone(1))
    assert retest.status == 0 and drained(retest) == "gpu01" and "their verdict is: rejected" in retest.stderr
    assert len(uuids(retest)) == 6 and len(retest.report["fleet"]["earlier"]) == 2

    again = [node(0, 2, SLURM_JOB_ID=9), node(1, 2, SLURM_JOB_ID=9)]
    run = qualify_nodes(cards, again)
    assert run.status == 0 and sorted(uuids(run)) == [f"GPU-000{n}-000{card}" for n in range(3) for card in range(2)]
    assert "rank-0.1/card-0 GPU-0000-0000" in words(run.stdout) and "link width: 1" in words(run.stdout)
    assert "out[6]" in (run.out / "rank-0.1/card-0/report.html").read_text()


def test_one_card_that_is_tested_into_a_fleet_s_folder_joins_the_fleet(cards):
    assert qualify_node(cards, CARDS=3, faults="sram@1 sram@2").codes == ["pass", "wrong", "wrong"]
    for earlier in (1, 2):
        run = cards.check("out", *QUICK, "--stages", "bandwidth", device="card:1", verb="qualify", CARDS=3)
        assert run.status == 0 and "their verdict is: rejected" in run.stderr
        assert verdicts(run) == {"card-0": "pass", "card-2": "wrong", f"{os.uname().nodename}-card-1": "pass"}
        assert len(run.report["fleet"]["earlier"]) == earlier and drained(run) == os.uname().nodename


def test_a_retest_makes_up_for_a_missing_rank(cards):
    assert drained(qualify_nodes(cards, [node(0, 3)])) == "gpu[02-03]"
    assert drained(qualify_node(cards, **alone(1))) == "gpu03"


def test_a_new_card_takes_the_place_of_the_old_and_a_lost_one_does_not_pass(cards):
    assert qualify_node(cards, CARDS=3, faults="sram@1").status == 1
    swapped = qualify_node(cards, CARDS=3, CARD_NODE=5)
    assert drained(swapped) == "" and uuids(swapped) == [f"GPU-0005-000{card}" for card in range(3)]
    qualify_node(cards, CARDS=2, CARD_NODE=5)
    run = cards.merge("out")
    assert run.status == 3 and "did not test it" in words(run.stdout)


def test_cards_with_no_uuid_are_told_apart_by_their_slots(cards):
    qualify_node(cards, **alone(0, faults="nameless sram@1"))
    run = qualify_node(cards, **alone(1, faults="nameless"))
    assert run.status == 0 and sorted(run.codes) == ["pass", "pass", "pass", "wrong"] and drained(run) == "gpu01"


def test_a_folder_that_is_being_written_is_not_set_aside(cards):
    command = cards.command("out", *QUICK, "--stages", "health", device="card:all", verb="qualify")
    with cards.started(command, faults="waits") as process:
        wait_until(cards.gate.exists)
        second = cards.run(command, "out")
        cards.gate.unlink()
        assert second.status == 2 and "another run is writing" in second.stderr
        assert cards.finish(process, "out").status == 0


def test_the_page_tells_a_vendor_of_each_bad_card(cards):
    run = qualify_node(cards, out="o #t/a?b", CARDS=3, faults="lanes=1@1 sram@2")
    text = words(run.stdout)
    assert "slot 0000:1B:00.0 serial S-1001 uuid GPU-0000-0001" in text and text.count("S-1001") == 1
    assert re.findall(r"what to do (\w+)", text) == ["reseat", "return"]
    page = (cards.merge("o #t", "--out", "merged").out.parent / "merged/report.html").read_text()
    assert 'href="/' in page and '/o%20%23t/a%3Fb/card-1/report.html"' in page

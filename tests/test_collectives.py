"""The stage `collectives`, on the double of NCCL: on one card, within a node, and across nodes."""

import json

import cards as helpers
import pytest
from cards import drained, launch, node, srun, verdicts, words
from qualifying import outcome, reasons, stage, untested, values

cards = helpers.cards

STAGE = ("--level", "quick", "--stages", "collectives")
NAMES = ["all-reduce", "all-gather", "all-to-all"]


@pytest.fixture
def nccl(build):
    return {"ASSAY_NCCL": build / "tests/nccl.so"}


def one_card(cards, *options, out="out", **variables):
    return cards.check(out, *STAGE, *options, verb="qualify", **variables)


def one_node(cards, *options, out="out", **variables):
    return one_card(cards, *options, out=out, device="card:all", **variables)


def nodes(cards, ranks, nccl, *options):
    return launch(cards, [nccl | rank for rank in ranks], *STAGE, *options, device="card:all", verb="qualify")


def rates(run, card=0):
    speeds = run.report["fleet"]["cards"][card]["speeds"]
    return {name.split("/")[1]: round(speed[0]) for name, speed in speeds.items() if name.startswith("collectives/")}


def test_one_card_runs_all_three_and_has_no_bus_to_time(cards, nccl):
    run = one_card(cards, **nccl)
    assert outcome(run) == (0, {})
    assert values(run, "collectives") == {"library": "NCCL 2.27.3"} | {f"{name}, 1 card": "right" for name in NAMES}
    assert "collectives between the node's cards" in untested(run) and "the network fabric" in untested(run)


def test_one_card_answers_for_its_own_wrong_sum(cards, nccl):
    run = one_card(cards, faults="bad-sum", **nccl)
    assert outcome(run) == (1, {"collectives": "fail"}) and run.report["acceptance"]["card"]["verdict"] == "rejected"
    assert "out[1000] is 0x" in reasons(run) and reasons(run).endswith("bit 0")


def test_without_a_working_library_one_card_is_accepted_and_the_gap_is_listed(cards, nccl):
    for run, why in [
        (one_card(cards, out="absent"), "ASSAY_NCCL names no library"),
        (one_card(cards, out="broken", faults="no-network", **nccl), "the set-up failed in NCCL 2.27.3"),
    ]:
        assert outcome(run) == (0, {}) and stage(run, "collectives")["status"] == "skip"
        assert f"and collectives: {why}" in untested(run)


def test_a_library_that_was_asked_for_must_be_there(cards):
    run = one_card(cards, ASSAY_NCCL="no-such.so")
    assert outcome(run) == (3, {"collectives": "unknown"}) and "no-such.so" in reasons(run)
    (cards.folder / "order").write_text("all-reduce >= 100\n")
    assert outcome(one_card(cards, "--policy", "order", out="ruled")) == (3, {"policy": "unknown"})


def test_a_node_s_cards_get_their_bus_bandwidth_and_can_do_so_again(cards, nccl):
    for _ in range(2):
        run = one_node(cards, CARDS=3, **nccl)
        assert run.status == 0 and rates(run) == {f"{name}, 3 cards": 300 for name in NAMES}
    assert "between the node's cards" not in untested(run)


def test_ranks_that_each_take_a_card_make_one_group(cards, nccl):
    run = launch(cards, [srun(rank, 1, 2) | nccl | {"CARDS": 2} for rank in range(2)], *STAGE, verb="qualify")
    assert run.status == 0 and rates(run, 1) == {f"{name}, 2 cards": 300 for name in NAMES}


@pytest.mark.parametrize(
    ("faults", "status", "codes", "text"),
    [
        ("garbles@1", 1, ["pass", "wrong", "pass", "wrong"], "between it and 2 other cards go wrong"),
        ("bad-sum@2", 1, ["pass", "pass", "inconclusive", "wrong"], "all-reduce, 3 cards: wrong; out[1000]"),
        ("sits-out@1", 1, ["inconclusive"] * 3 + ["crash"], "a hang: no end after 10 s of an all-gather of 3 cards"),
        ("no-network", 3, ["pass"] * 3 + ["inconclusive"], "NCCL_DEBUG=WARN"),
        ("bad-add@1", 1, ["pass", "wrong", "pass"], "all-reduce, 2 cards"),
    ],
)
def test_a_fault_within_a_node_is_not_held_against_its_sound_cards(cards, nccl, faults, status, codes, text):
    patience = ("--timeout", "1") if "sits-out" in faults else ()
    run = one_node(cards, *patience, CARDS=3, faults=faults, **nccl)
    assert (run.status, run.codes) == (status, codes) and text in words(run.stdout)


@pytest.mark.parametrize(
    ("slowdown", "options", "text"),
    [
        (9, ("--stages", "bandwidth,collectives"), "30 GB/s, and should be at least 40 (its slowest link has 400)"),
        (1, ("--baseline", "good"), "150 GB/s, and should be at least 200 (the baseline has 300)"),
        (1, ("--policy", "order"), "all to all: 150 GB/s, and should be at least 200"),
    ],
)
def test_the_bus_bandwidth_is_gated(cards, nccl, slowdown, options, text):
    (cards.folder / "order").write_text("all-to-all >= 200 GB/s\n")
    if "good" in options:
        one_node(cards, out="good", CARDS=2, **nccl)
    run = one_node(cards, *options, CARDS=2, faults=f"slow-bus={slowdown}", **nccl)
    assert (run.status, run.codes) == (4, ["pass", "pass", "slow"]) and text in words(run.stdout)


def test_nodes_run_them_alone_and_then_together_and_a_slow_one_stands_out(cards, nccl):
    run = nodes(cards, [node(0, 3), node(1, 3), node(2, 3, faults="slow-bus=1")], nccl)
    groups = {"2 cards": 300, "6 cards on 3 nodes": 40}
    assert rates(run) == {f"{name}, {group}": rate for name in NAMES for group, rate in groups.items()}
    assert (run.status, drained(run), run.codes) == (4, "gpu03", ["pass"] * 6 + ["slow"])
    assert "the speed of the network fabric" in untested(run)


def test_data_that_one_node_spoils_in_the_fabric_is_put_down_to_it(cards, nccl):
    run = nodes(cards, [node(number, 3, count=1, faults="bad-adapter" * (number == 1)) for number in range(3)], nccl)
    assert (run.status, drained(run)) == (1, "gpu02") and run.codes == ["pass"] * 3 + ["wrong"] * 2
    assert "words from card:0 of gpu02 differ" in words(run.stdout) and "The fabric between the nodes" in run.stdout
    own = json.loads((run.out / "rank-0/card-0/results.json").read_text())["acceptance"]
    assert (own["card"]["verdict"], own["node"]["verdict"]) == ("inconclusive", "inconclusive")


def test_a_slow_fabric_is_rejected_and_no_node_is_drained(cards, nccl):
    (cards.folder / "order").write_text("all-reduce across nodes >= 30 GB/s\n")
    ranks = [node(number, 2, count=1, faults="slow-fabric=1") for number in range(2)]
    run = nodes(cards, ranks, nccl, "--policy", "order")
    assert (run.status, drained(run), verdicts(run)["the fabric"]) == (4, "", "slow")


def test_nodes_go_on_without_one_that_never_comes_or_has_no_library(cards, nccl):
    ranks = [node(number, 4, count=1) for number in (1, 2)] + [node(3, 4, count=1, ASSAY_NCCL="")]
    run = nodes(cards, ranks, nccl, "--timeout", "1")
    assert (run.status, drained(run)) == (1, "gpu01")
    assert rates(run) == {f"{name}, 2 cards on 2 nodes": 40 for name in NAMES}

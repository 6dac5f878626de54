"""The links between cards: their state and errors, a slow one among sound ones, and all of them under load."""

import cards as helpers
import pytest
from cards import drained, launch, node, verdicts, words
from qualifying import outcome, qualify, reasons, untested, values

__all__ = ["qualify"]
cards = helpers.cards

HEALTH = ("--stages", "health")
OF_NODE = {"device": "card:all", "verb": "qualify"}


@pytest.mark.parametrize(
    ("faults", "policy", "reason"),
    [
        ("nvlinks-down=1", None, "gpu links: 17, and should be 18; the others are wired, but down"),
        ("nvlink-drops bridged", None, "gpu links: 17, and should be 18; a link went down"),
        ("nvlink-drops", "gpu links = 12", "a link went down"),
        ("nvlink-recoveries once", None, "gpu link failures: 1, and should be 0"),
        ("nvlink-recoveries once nvlink=3", None, "gpu link failures: 1"),
        ("nvlink-recoveries once nvlink=5", None, "gpu link failures: 1"),
        ("nvlink-replays=1e6 once", None, "gpu link replays: 1000000"),
        ("nvlink-replays=1e6 once nvlink=3", None, "gpu link replays: 1000000"),
        ("nvlink-replays=1e6 once nvlink=5", None, "gpu link replays: 1000000"),
        ("nvlink-replays=5 once", "gpu link replays <= 0", "gpu link replays: 5, and should be at most 0"),
        ("nvlinks-down=18", "gpu links >= 18", "gpu links: 0, and should be at least 18"),
    ],
)
def test_a_link_that_is_down_or_has_errors_rejects_its_card(qualify, faults, policy, reason):
    run = qualify(faults, *HEALTH, policy=policy)
    assert run.status == 1 and reason in reasons(run)


@pytest.mark.parametrize(
    ("faults", "policy", "links"),
    [
        ("nvlinks-down=18", None, 0),
        ("nvlinks-down=6 bridged", None, 12),
        ("nvlinks-down=2", "gpu links = 16", 16),
        ("nvlink-replays=5 once", None, 18),
        ("nvlink-replays=1e6 once", "gpu link replays = 2e6", 18),
        ("nvlink=9", None, 18),
    ],
)
def test_links_that_are_absent_unread_or_as_ordered_do_not(qualify, faults, policy, links):
    run = qualify(faults, *HEALTH, policy=policy)
    assert outcome(run) == (0, {}) and values(run, "identity")["gpu links"] == links
    assert ("gpu link failures" in untested(run)) == (faults == "nvlink=9")


def qualify_node(cards, stages, *options, out="out", **variables):
    return cards.check(out, "--level", "quick", "--stages", stages, *options, **OF_NODE, **variables)


def test_one_slow_link_is_found_without_a_policy(cards):
    run = qualify_node(cards, "bandwidth", CARDS=4, faults="slow-peer=2@1")
    assert run.status == 4 and run.codes == ["pass", "slow", "slow", "pass"]
    text = words(run.stdout)
    assert "its link to card 1 is slow. Card 1 found: from card:2: 40 GB/s, and should be at least 266.7" in text
    assert "what to do reseat both cards" in text


def test_one_card_cannot_tell_which_end_of_its_slow_link_is_at_fault(qualify):
    run = qualify("slow-peer=2", "--stages", "bandwidth", CARDS=4)
    acceptance = run.report["acceptance"]
    assert outcome(run) == (4, {"bandwidth": "slow"})
    assert (acceptance["card"]["verdict"], acceptance["node"]["verdict"]) == ("inconclusive", "rejected")


@pytest.mark.parametrize(
    ("faults", "count", "policy"), [("pcie", 4, None), ("", 3, None), ("", 4, "between gpus = 30")]
)
def test_links_need_not_be_alike_over_pcie_or_among_few_or_by_the_policy(qualify, faults, count, policy):
    assert outcome(qualify(f"slow-peer=2 {faults}", "--stages", "bandwidth", policy=policy, CARDS=count)) == (0, {})


def test_all_cards_start_their_copies_together(cards):
    run = qualify_node(cards, "links", CARDS=3, faults="together=3")
    assert run.status == 0
    assert "links/host both ways, 3 cards 3 80.0 GB/s" in words(run.stdout)
    assert "links/peers both ways, 3 cards 3 800 GB/s" in words(run.stdout)


@pytest.mark.parametrize(
    ("faults", "codes", "text"),
    [
        ("crowded=2", ["pass", "pass", "wrong"], "between it and 2 other cards go wrong"),
        ("crowded=2@0", ["inconclusive", "pass", "inconclusive", "wrong"], "between its cards 0 and 2 corrupts data"),
        ("crowded-host@1", ["pass", "wrong", "pass"], "host both ways, 3 cards: wrong"),
    ],
)
def test_data_that_is_spoilt_only_under_load_is_put_down_to_its_link(cards, faults, codes, text):
    run = qualify_node(cards, "bandwidth,links", CARDS=3, faults=faults)
    assert run.status == 1 and run.codes == codes and text in words(run.stdout) and "bit 3" in words(run.stdout)


def test_a_node_that_is_slow_under_load_is_rejected_and_its_cards_are_not(cards):
    ranks = [node(0, 3), node(1, 3, faults="narrow-bus=1"), node(2, 3)]
    run = launch(cards, ranks, "--level", "quick", "--stages", "links", **OF_NODE)
    assert run.status == 4 and drained(run) == "gpu02" and run.codes == ["pass"] * 6 + ["slow"]
    assert words(run.stdout).count("peers both ways, 2 cards is 100.0% slower") == 1


def test_a_policy_has_floors_for_them(cards):
    (cards.folder / "order").write_text("host both ways >= 70 GB/s\npeers both ways >= 0.9 TB/s\n")
    run = qualify_node(cards, "links", "--policy", "order", CARDS=2)
    assert run.status == 4 and verdicts(run) == {"card-0": "pass", "card-1": "pass", "the node": "slow"}
    assert run.results[2]["reason"].startswith("policy: peers both ways: 800 GB/s, and should be at least 900")

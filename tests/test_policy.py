"""--policy holds a card and its node to what a site ordered."""

import re
from dataclasses import replace

import pytest
from cards import cards, launch, node
from conftest import ROOT
from qualifying import outcome, qualify, reasons, rows, stage

__all__ = ["cards", "qualify"]

ORDER = """\
# As delivered.
gpus per node = 2
model = Other Card, Simulated Card 4MB
driver = 580.*
firmware = 96.00.74.00.01
ecc mode = on
link width = 16
link generation = 5
triad = 1900  # of 2000
host to device = 45
between gpus = 300
bf16 = 0.015
temperature = 85
require = power, events
"""


def test_a_card_as_ordered_is_accepted(qualify):
    run = qualify(policy=ORDER, CARDS=2)
    assert outcome(run) == (0, {})
    assert [row["status"] for row in stage(run, "policy")["rows"]] == ["pass"] * 14
    assert stage(run, "node")["status"] == "pass"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + ORDER.replace("\n", "\r\n"),
        ORDER.replace(" = ", "\t=\t").replace("gpus per node", "  GPUs_per-node").rstrip(),
        ORDER.upper(),
        ORDER.replace("triad = 1900", "triad >= 1.9 TB/s").replace("temperature =", "temperature<="),
        ORDER.replace("0.015", "1.5e-5 TFLOP/s"),
        ORDER.replace(" ", "\xa0"),
        ORDER.replace("1900", "1900 GB/s").replace("= 16", "= x16").replace("= 85", "= 85C"),
        ORDER.replace("Simulated Card 4MB", '"Simulated  Card\t4MB"'),
    ],
)
def test_a_policy_may_be_typed_in_many_ways(qualify, text):
    def findings(policy):
        return [(row["name"], row["status"]) for row in stage(qualify(policy=policy, CARDS=2), "policy")["rows"]]

    assert findings(text) == findings(ORDER)


@pytest.mark.parametrize(
    ("faults", "rule", "status", "grade", "reason"),
    [
        ("", "model = Simulated Card", 1, "fail", "model: Simulated Card 4MB, and should be Simulated Card"),
        ("", "driver = 570.*, 575.*", 1, "fail", "driver: 580.12.01"),
        ("", "firmware = 96.00.74.00.02", 1, "fail", "firmware: 96.00.74.00.01"),
        ("", "ecc mode = off", 1, "fail", "ecc mode: on"),
        ("lanes=8", "link width = 16", 1, "fail", "link width: 8, and should be at least 16"),
        ("", "temperature = 55", 1, "fail", "temperature: 60 C, and should be at most 55"),
        ("", "triad = 2100", 4, "slow", "triad: 2000 GB/s, and should be at least 2100"),
        ("", "triad >= 2.1 TB/s", 4, "slow", "should be at least 2100"),
        ("", "memory = 80 GiB", 1, "fail", "should be at least 85.899"),
        ("", "f16 = 1", 4, "slow", "f16: 0.016 GFLOP/s"),
        ("", "speed kept = 90", 3, "unknown", "too short to tell"),
        ("", "between gpus = 1", 3, "unknown", "between gpus: unknown"),
        ("denied", "firmware = *", 3, "unknown", "firmware: unknown"),
        ("denied", "require = temperature", 3, "unknown", "reading of temperature: unknown"),
        ("mute", "require = uncorrected errors", 3, "unknown", "reading of uncorrected errors: unknown"),
        ("fades", "ecc mode = on", 3, "unknown", "reading of uncorrected errors: unknown"),
    ],
)
def test_a_rule_that_is_broken_or_cannot_be_checked(qualify, faults, rule, status, grade, reason):
    run = qualify(faults, policy=rule)
    of_sensors = {"denied": {"telemetry": "unknown"}, "mute": {"telemetry": "skip"}}.get(faults, {})
    assert outcome(run) == (status, {"policy": grade} | of_sensors)
    assert reason in reasons(run)


def test_the_slowest_link_counts_and_an_untried_one_is_unknown(qualify):
    assert outcome(qualify(policy="between gpus = 500", CARDS=3)) == (4, {"policy": "slow"})
    assert outcome(qualify("busy-peer=1", policy="between gpus = 300", CARDS=3)) == (3, {"policy": "unknown"})


def test_a_missing_card_rejects_the_node_and_not_the_card(qualify):
    run = qualify(policy="gpus per node = 4", CARDS=3)
    assert outcome(run) == (1, {"node": "fail"})
    acceptance = run.report["acceptance"]
    assert acceptance["card"] == {"verdict": "accepted"}
    assert acceptance["node"] == {"verdict": "rejected", "cards_found": 3, "cards_expected": 4}


@pytest.mark.parametrize("faults", ["", "mute"])
@pytest.mark.parametrize(("cards", "status"), [(2, 1), (3, 0)])
def test_a_whole_node_is_counted_with_or_without_sensors(qualify, faults, cards, status):
    run = qualify(faults, "--device", "card:all", policy="gpus per node = 3", CARDS=cards)
    assert run.status == (status or (3 if faults else 0))
    assert ("2 were found, and 3 ordered" in " ".join(run.stdout.split())) == bool(status)


def test_cards_that_cannot_be_counted_are_inconclusive(qualify):
    assert outcome(qualify("mute", policy="gpus per node = 1")) == (3, {"node": "unknown", "telemetry": "skip"})


def test_every_key_of_the_manual_has_something_to_hold(cards, build):
    table = (ROOT / "docs/qualify.md").read_text().split("| key |")[1].split("\n\n")[0]
    keys = [key for line in table.splitlines()[2:] for key in re.findall("`(.*?)`", line.split("|")[1])]
    special = {"gpus per node": "2", "ecc mode": "on", "require": "power"}
    policy = "".join(f"{key} = {special.get(key, 0)}\n" for key in keys)
    (cards.folder / "order").write_text(policy)
    ranks = [node(number, 2, ASSAY_NCCL=build / "tests/nccl.so") for number in range(2)]
    options = "--level", "quick", "--duration", "60", "--policy", "order"
    fleet = launch(cards, ranks, *options, device="card:all", verb="qualify")
    found = rows(replace(fleet, out=fleet.out / "rank-0/card-0"), "policy")
    assert len(keys) == len(found) == 41
    assert [name for name, row in found.items() if row["value"] is None] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "it has no rules"),
        ("\ntriadd = 5", "site.policy:2: unknown key 'triadd'; the nearest is 'triad'"),
        ("model: H100", "is not KEY = VALUE"),
        ("triad = 3,000", "'3,000' is not a number of GB/s"),
        ("triad = 3 TFLOP/s", "'3 TFLOP/s' is not a number of GB/s"),
        ("triad <= 3", "'triad' takes >=, and not <="),
        ("model >= H100", "'model' takes =, and not >="),
        ("triad = nan", "is not a number"),
        ("triad = -1", "is not a number"),
        ("gpus per node = 7.5", "is not a whole number"),
        ("ecc mode = maybe", "on or off"),
        ("model =", "a value is missing"),
        ("require = voltage", "voltage"),
        ("dot = 1\nDOT = 2", "line 1 sets 'dot' too"),
        ("model = " + "x" * 257, "limit of 256 bytes"),
        ("dot = 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_policy_is_refused_before_anything_runs(qualify, text, message):
    run = qualify(policy=text)
    assert run.status == 2
    assert message in run.stderr
    assert not run.out.exists()

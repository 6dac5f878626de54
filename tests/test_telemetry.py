"""A qualification reads a card's sensors through doubles of NVML and ROCm SMI, and judges what they tell."""

import pytest
from qualifying import outcome, qualify, reasons, rows, untested, values

__all__ = ["qualify"]

GAUGES = ["temperature", "memory temperature", "power", "clock", "memory clock"]
FACTS = ["serial", "driver", "ecc mode", "power limit", "link generation", "link width", "cards in the node"]


@pytest.mark.parametrize(
    ("sensors", "faults", "source", "gauges", "facts"),
    [
        ("nvml", "", "NVML", [62, 70, 650.5, 1980, 2619], ["S-1002", "580.12.01", "on", 700, 5, 16, 3]),
        ("nvml", "no-uuid", "NVML", [62, 70, 650.5, 1980, 2619], ["S-1002", "580.12.01", "on", 700, 5, 16, 3]),
        ("rocm", "", "ROCm SMI", [62, 70, 450.5, 1700, 1600], ["S-1002", "6.8.5", "on", 560, 4, 16, 3]),
        ("rocm", "recent", "ROCm SMI", [62, 70, 450.5, 1700, 1600], ["S-1002", "6.8.5", "on", 560, 4, 16, 3]),
    ],
)
def test_the_readings_are_those_of_the_card_under_test(qualify, sensors, faults, source, gauges, facts):
    run = qualify(f"{faults} uncorrected@0 uncorrected@1", "--device", "card:2", sensors=sensors, CARDS=3)
    assert outcome(run) == (0, {})
    assert [values(run, "telemetry")[name] for name in GAUGES] == gauges
    assert [values(run, "identity")[name] for name in FACTS] == facts
    assert "there were 3 before" in rows(run, "telemetry")["uncorrected errors"]["note"]
    telemetry = run.report["telemetry"]
    assert telemetry["source"] == source
    assert [(series["name"], series["values"][-1]) for series in telemetry["series"]] == list(
        zip(GAUGES, gauges, strict=True)
    )
    assert telemetry["seconds"] == sorted(telemetry["seconds"])
    assert len(telemetry["seconds"]) == len(telemetry["series"][0]["values"]) > len(telemetry["spans"]) >= 6


@pytest.mark.parametrize(
    ("sensors", "faults", "status", "grade", "reason"),
    [
        ("nvml", "uncorrected once", 1, "fail", "uncorrected errors: 1, and should be 0"),
        ("nvml", "corrected=5", 1, "fail", "and should be at most 10"),
        ("nvml", "remapped once", 1, "fail", "remapped rows: 1"),
        ("nvml", "remap-failed", 1, "fail", "a bad row could not be replaced"),
        ("nvml", "remap-pending", 3, "unknown", "a bad row waits"),
        ("nvml", "xid=48", 1, "fail", "Xid 48"),
        ("nvml", "xid=199", 3, "unknown", "Xid 199; assay cannot tell"),
        ("nvml", "xid=109", 1, "fail", "Xid 109"),
        ("nvml", "xid=119", 3, "unknown", "points at software"),
        ("nvml", "xid=145", 3, "unknown", "an error of NVLink"),
        ("nvml", "lanes=1", 1, "fail", "link width: 1, and should be 16"),
        ("nvml", "replays=10000", 1, "fail", "and should be at most 100"),
        ("nvml", "old-replays=140000", 3, "unknown", "earlier link replays: 140000"),
        ("nvml", "lifetime=5000", 3, "unknown", "earlier uncorrected errors: 5003"),
        ("nvml", "sram", 1, "fail", "sram threshold: exceeded"),
        ("nvml", "inforom", 1, "fail", "inforom: corrupt"),
        ("nvml", "recovery=1", 3, "unknown", "recovery action: a reset"),
        ("nvml", "recovery=2", 3, "unknown", "recovery action: a reboot"),
        ("nvml", "mute", 3, "skip", "NVML: it does not start (error 9)"),
        ("nvml", "throttled=8", 4, "slow", "hardware slowdown: 100%"),
        ("nvml", "throttled=64 blips", 4, "slow", "hardware slowdown"),
        ("nvml", "throttled=36", 4, "slow", "thermal throttling: 100%"),
        ("nvml", "lost", 1, "error", "fallen off the bus"),
        ("nvml", "throttled=64", 4, "slow", "hardware slowdown: 100%"),
        ("nvml", "throttled=128", 4, "slow", "hardware slowdown: 100%"),
        ("rocm", "uncorrected", 1, "fail", "uncorrected errors"),
        ("rocm", "corrected=5", 1, "fail", "and should be at most 10"),
        ("rocm", "remap-pending", 3, "unknown", "a bad row waits"),
        ("rocm", "recent hot", 4, "slow", "thermal throttling: 100%"),
        ("rocm", "reset", 1, "fail", "a reset"),
    ],
)
def test_what_the_sensors_tell_counts(qualify, sensors, faults, status, grade, reason):
    run = qualify(faults, sensors=sensors)
    assert outcome(run) == (status, {"telemetry": grade})
    assert reason in reasons(run)


@pytest.mark.parametrize(
    ("faults", "row", "value"),
    [
        ("corrected=10 once", "corrected errors", 10),
        ("throttled=4", "power capping", 100),
        ("old-replays=50", "earlier link replays", 50),
        ("lifetime=2", "earlier uncorrected errors", 5),
        ("xid=31", "events", "Xid 31 (a program's)"),
    ],
)
def test_what_a_sound_card_may_show_is_only_reported(qualify, faults, row, value):
    run = qualify(faults)
    assert outcome(run) == (0, {})
    assert values(run, "telemetry")[row] == value


@pytest.mark.parametrize(("bits", "row"), [(8, "hardware slowdown"), (32, "thermal throttling")])
def test_one_sample_of_a_low_clock_is_no_fault(qualify, bits, row):
    run = qualify(f"throttled={bits} blips")
    assert outcome(run) == (0, {}) and values(run, "telemetry")[row] > 0


def test_a_policy_takes_the_place_of_the_limits_that_depend_on_the_site(qualify):
    rules = "link width = 8\nthermal throttling = 100\nlink replays = 1e6\nearlier uncorrected errors = 6000"
    assert outcome(qualify("lanes=8 throttled=32 replays=200 lifetime=5000", policy=rules)) == (0, {})


def test_each_finding_says_what_to_do(qualify):
    found = qualify("remap-pending xid=46 lanes=4").report["acceptance"]["reasons"]
    actions = {reason["text"].split(":")[0]: reason["action"].split()[0] for reason in found}
    assert actions == {"remapping": "reset", "events": "reset", "link width": "reseat"}


def test_what_cannot_be_read_is_unknown(qualify):
    run = qualify("denied")
    assert outcome(run) == (3, {"telemetry": "unknown"})
    assert {(row["value"], row["status"]) for row in rows(run, "telemetry").values()} == {(None, "unknown")}
    assert values(run, "identity")["serial"] is None
    assert "uncorrected errors" in untested(run)


def test_a_count_that_stops_being_readable_is_not_zero(qualify):
    assert values(qualify("fades uncorrected"), "telemetry")["uncorrected errors"] is None


def test_a_library_that_hangs_does_not_hang_the_run(qualify):
    run = qualify("stalls", "--timeout", "4")
    assert outcome(run) == (3, {"telemetry": "unknown"})
    assert "stopped answering" in reasons(run)

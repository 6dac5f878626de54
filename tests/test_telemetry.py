"""A qualification reads a card's sensors through doubles of NVML and ROCm SMI, and judges what they tell."""

import pytest
from qualifying import outcome, qualify, reasons, rows, stage, untested, values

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
    assert len(telemetry["seconds"]) == len(telemetry["series"][0]["values"]) > len(telemetry["spans"]) == 6


@pytest.mark.parametrize(
    ("sensors", "faults", "status", "grade", "reason"),
    [
        ("nvml", "uncorrected once", 1, "fail", "uncorrected errors: 1, and should be 0"),
        ("nvml", "corrected=5", 1, "fail", "and should be at most 10"),
        ("nvml", "remapped once", 1, "fail", "remapped rows: 1"),
        ("nvml", "remap-failed", 1, "fail", "a bad row could not be replaced"),
        ("nvml", "remap-pending", 3, "unknown", "reset the card"),
        ("nvml", "xid=48", 1, "fail", "Xid 48"),
        ("nvml", "xid=109", 3, "unknown", "Xid 109"),
        ("nvml", "lost", 1, "error", "fallen off the bus"),
        ("nvml", "throttled=64", 4, "slow", "hardware slowdown: 100%"),
        ("nvml", "throttled=128", 4, "slow", "hardware slowdown: 100%"),
        ("rocm", "uncorrected", 1, "fail", "uncorrected errors"),
        ("rocm", "corrected=5", 1, "fail", "and should be at most 10"),
        ("rocm", "remap-pending", 3, "unknown", "reset the card"),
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
        ("throttled=32", "thermal throttling", 100),
        ("xid=31", "events", "Xid 31 (a program's)"),
    ],
)
def test_what_a_sound_card_may_show_is_only_reported(qualify, faults, row, value):
    run = qualify(faults)
    assert outcome(run) == (0, {})
    assert values(run, "telemetry")[row] == value


def test_what_cannot_be_read_is_unknown(qualify):
    run = qualify("denied")
    assert outcome(run) == (0, {})
    assert {(row["value"], row["status"]) for row in rows(run, "telemetry").values()} == {(None, "unknown")}
    assert values(run, "identity")["serial"] is None
    assert "uncorrected errors" in untested(run)


def test_a_count_that_stops_being_readable_is_not_zero(qualify):
    assert values(qualify("fades uncorrected"), "telemetry")["uncorrected errors"] is None


def test_a_card_needs_no_sensors_to_be_accepted(qualify):
    run = qualify("mute")
    assert outcome(run) == (0, {})
    assert stage(run, "telemetry")["status"] == "skip"
    assert "NVML: it does not start (error 9)" in untested(run)


def test_a_library_that_hangs_does_not_hang_the_run(qualify):
    run = qualify("stalls", "--timeout", "4")
    assert outcome(run) == (3, {"telemetry": "unknown"})
    assert "stopped answering" in reasons(run)

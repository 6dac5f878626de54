"""A qualification reads an AMD card through a double of AMD SMI, in each layout that the library has had."""

import pytest
from qualifying import outcome, qualify, reasons, untested, values

__all__ = ["qualify"]

QUICK = ("--stages", "identity,telemetry")
GAUGES = {"temperature": 62, "memory temperature": 70, "power": 450, "clock": 2100, "memory clock": 1300}
FACTS = {"serial": "S-1002", "firmware": "113-M3000100-102", "driver": "6.12.12", "ecc mode": "on", "power limit": 750}
LINK = {"link generation": 5, "link width": 16, "cards in the node": 3}


@pytest.mark.parametrize("version", [24, 25, 26, 27])
def test_each_version_is_read(qualify, version):
    faults = "capped=80 hot=5 uncorrected@0 hot=100@1"
    run = qualify(faults, *QUICK, "--device", "card:2", sensors="amd-smi", CARDS=3, AMD_SMI=version)
    assert outcome(run) == (0, {})
    assert run.report["telemetry"]["source"] == "AMD SMI"
    assert values(run, "identity").items() >= (FACTS | LINK).items()
    telemetry = values(run, "telemetry")
    assert telemetry.items() >= (GAUGES | {"earlier link replays": 7, "earlier uncorrected errors": 3}).items()
    assert telemetry["gpu links"] == (7 if version >= 25 else None)
    assert 0 < telemetry["thermal throttling"] <= 5
    assert telemetry["power capping"] == pytest.approx(16 * telemetry["thermal throttling"], rel=1e-3)


@pytest.mark.parametrize(
    ("faults", "status", "reason"),
    [
        ("uncorrected", 1, "uncorrected errors"),
        ("deferred", 1, "uncorrected errors"),
        ("corrected=20", 1, "corrected errors"),
        ("remap-pending", 3, "a bad row waits"),
        ("reset", 1, "a reset"),
        ("lanes=8", 1, "link width: 8, and should be 16"),
        ("xgmi-down=1", 1, "gpu links: 6, and should be 7"),
        ("xgmi-uncorrected", 1, "gpu link failures"),
        ("xgmi-corrected=100000", 1, "gpu link replays"),
        ("hot=40", 4, "thermal throttling"),
        ("hot-regulator=40", 4, "thermal throttling"),
        ("hot-memory=40", 4, "thermal throttling"),
        ("prochot=2", 4, "hardware slowdown"),
        ("throttler=34", 4, "thermal throttling: 100%"),
        ("throttler=36 junction=108", 4, "thermal throttling: 100%"),
        ("throttler=47", 4, "hardware slowdown: 100%"),
    ],
)
def test_what_the_sensors_tell_counts(qualify, faults, status, reason):
    run = qualify(faults, *QUICK, sensors="amd-smi")
    assert (outcome(run)[0], list(outcome(run)[1])) == (status, ["telemetry"])
    assert reason in reasons(run)


def test_errors_of_xgmi_count_where_its_state_is_unknown(qualify):
    run = qualify("xgmi-uncorrected", *QUICK, sensors="amd-smi", AMD_SMI=24)
    assert run.status == 1 and "gpu link failures" in reasons(run)


@pytest.mark.parametrize("faults", ["throttler=1", "throttler=36", "xgmi-down=7"])
def test_the_power_limit_and_the_known_false_reports_are_no_faults(qualify, faults):
    assert outcome(qualify(faults, *QUICK, sensors="amd-smi")) == (0, {})


@pytest.mark.parametrize(
    ("faults", "version", "source"), [("", 26, "AMD SMI"), ("mute", 26, "ROCm SMI"), ("", 23, "ROCm SMI")]
)
def test_rocm_smi_is_the_second_choice(qualify, build, faults, version, source):
    run = qualify(faults, *QUICK, sensors=f"rocm:{build}/tests/amd-smi", AMD_SMI=version)
    assert (outcome(run), run.report["telemetry"]["source"]) == ((0, {}), source)


def test_a_card_that_neither_library_reads_is_not_accepted(qualify):
    run = qualify("mute", *QUICK, sensors="amd-smi")
    assert outcome(run)[0] == 3
    assert "AMD SMI: it does not start (error 34)" in reasons(run) + untested(run)

"""`assay qualify` accepts sound devices, and rejects each fault of a simulated card in the right stage."""

import json
import re

import cards as helpers
import pytest
from qualifying import ONE_CASE, outcome, qualify, reasons, rows, stage, untested, values
from test_emulator import need

__all__ = ["qualify"]
cards = helpers.cards

STAGES = [
    "identity",
    "conformance",
    "numerics",
    "memory",
    "bandwidth",
    "links",
    "collectives",
    "compute",
    "soak",
    "telemetry",
]
PROBED = ["numerics", "memory", "bandwidth", "compute", "soak"]
STREAMS = ["copy", "scale", "add", "triad", "dot"]
DTYPES = ["f64", "f32", "f16", "bf16"]
MINUTE = ("--duration", "60")
POWER_CAPPED = "throttled=4"


@pytest.fixture(params=["cpu", "emu32", "emu64"])
def probes(request, build):
    """Has the simulated card use the host's probes, or the GPU's on an emulator."""
    need(build, request.param)
    return {} if request.param == "cpu" else {"CARD_PROBES": build / f"plugins/{request.param}.so"}


def test_a_sound_card_is_accepted_with_its_true_figures(qualify):
    run = qualify("", "--level", "standard")
    assert outcome(run) == (0, {})
    statuses = [(name, "skip" if name == "collectives" else "pass") for name in STAGES]
    assert [(stage["name"], stage["status"]) for stage in run.report["stages"]] == statuses
    identity, bandwidth = values(run, "identity"), values(run, "bandwidth")
    assert (identity["model"], identity["uuid"]) == ("Simulated Card 4MB", "GPU-0000-0000")
    assert (identity["pci address"], identity["runtime"]) == ("0000:1A:00.0", "Simulator 1.0")
    assert [bandwidth[name] for name in STREAMS] == pytest.approx([2000] * 5, rel=1e-3)
    assert [bandwidth["host to device"], bandwidth["device to host"]] == pytest.approx([50, 50], rel=1e-3)
    assert bandwidth["share of the peak"] == pytest.approx(80, rel=1e-3)
    assert values(run, "compute") == pytest.approx(dict.fromkeys(DTYPES, 0.016))
    assert 90 <= values(run, "memory")["share of the free memory"] < 92
    assert values(run, "soak")["duration"] >= 30
    assert "network fabric" in untested(run)
    assert run.junit.get("failures") == "0"


@pytest.mark.parametrize("device", ["cpu", "emu32", "emu64"])
def test_the_devices_at_hand_are_accepted(assay, build, tmp_path, device):
    need(build, device)
    backend = "simd" if device == "cpu" else "hip"
    options = ("--device", device, "--backend", backend, "--level", "quick", "--duration", "0.01", "--out", tmp_path)
    run = assay("qualify", *ONE_CASE, *options)
    run.out = tmp_path
    assert outcome(run) == (0, {})
    assert [name for name in STAGES if stage(run, name)["status"] != "pass"] == ["links", "collectives", "telemetry"]
    assert values(run, "numerics")[f"f32 matmul on {backend}: accumulator"] == 24
    assert all(rows(run, "compute")[dtype]["status"] == "pass" for dtype in DTYPES)
    assert "ECC errors" in untested(run)


def test_a_stuck_bit_is_named(qualify, probes):
    run = qualify("stuck-bit", **probes)
    assert outcome(run) == (1, {"memory": "fail"})
    assert re.fullmatch(r"at address 0x\w+ \(byte 3334464 of those tested\), .*: bit 37", bad_words(run)[0])
    assert len(bad_words(run)) == 1
    assert run.junit.get("failures") != "0"


def bad_words(run):
    return [value for name, value in values(run, "memory").items() if name.startswith("bad word")]


def test_two_addresses_of_one_cell_are_found(qualify):
    run = qualify("aliased")
    assert outcome(run) == (1, {"memory": "fail"})
    assert f"0x{3334464:016x} was written and 0x{3334464 + 8:016x} read" in bad_words(run)[0]


def test_one_flipped_bit_in_a_million_results_is_transient(qualify, probes):
    run = qualify("flips", *MINUTE, **probes)
    status, blamed = outcome(run)
    # Whether the timed products come to a million elements depends on the number of samples.
    assert (status, blamed | {"compute": "fail"}) == (1, {"compute": "fail", "soak": "fail"})
    assert {value for name, value in values(run, "soak").items() if name.startswith("mismatch ")} == {"transient"}


def test_a_mismatch_that_follows_the_data_is_repeatable_and_replays(qualify):
    found = rows(qualify("bad-operand", *MINUTE), "soak")
    last = found[f"mismatch {found['mismatches']['value']}"]
    assert last["value"] == "repeatable"
    load, seed = re.fullmatch(r"(.*) after .* --seed (\d+) .*", last["note"]).groups()
    assert seed != "1"
    replay = qualify("bad-operand", "--seed", seed, "--duration", "0.01")
    assert outcome(replay)[1]["soak"] == "fail"
    assert f"repeatable; {load} after 0 s" in reasons(replay)


def test_a_stream_that_is_an_ulp_off_has_no_speed(qualify, probes):
    run = qualify("bad-triad", **probes)
    assert outcome(run) == (1, {"bandwidth": "fail"})
    assert [name for name, value in values(run, "bandwidth").items() if value == "wrong"] == ["triad"]


@pytest.mark.parametrize(
    ("faults", "status", "blamed", "reason"),
    [
        ("bad-add", 1, {"conformance": "fail"}, "cases failed: 1"),
        ("bad-link", 1, {"bandwidth": "fail"}, "device to host: wrong"),
        ("slow-memory", 4, {"bandwidth": "slow"}, "share of the peak: 40%, and should be at least 60"),
        ("slow-memory stuck-bit", 1, {"memory": "fail", "bandwidth": "slow"}, "bit 37"),
        ("narrow", 1, {"numerics": "fail", "compute": "fail", "soak": "fail"}, "accumulator: 16 bits"),
        ("faults", 1, {"memory": "error"}, "a fault while sweeping memory: an uncorrectable error"),
        ("no-probes", 3, dict.fromkeys(PROBED, "skip"), "probes"),
        ("unusable", 3, dict.fromkeys(STAGES[:-1], "skip"), "the card does not answer"),
    ],
)
def test_a_fault_is_put_down_to_its_stage(qualify, faults, status, blamed, reason):
    run = qualify(faults)
    assert outcome(run) == (status, blamed)
    assert reason in reasons(run)


def test_a_hang_costs_only_its_stage(qualify):
    run = qualify("hangs", "--timeout", "4")
    assert outcome(run) == (1, {"memory": "error"})
    assert "a hang" in reasons(run)


def test_the_third_case_that_hangs_ends_the_cases(assay, build, tmp_path):
    plugin = ("--plugin", build / "tests/misfit.so", "--device", "cpu", "--backend", "misfit")
    cases = ("-e", "add f32 a=7 b=7 seed={1..9} fill=signed", "--stages", "conformance", "--timeout", "1")
    run = assay("qualify", *plugin, *cases, "--out", tmp_path / "out0", env={"MISFIT": "hangs"})
    assert run.status == 1
    assert run.codes == ["hang"] * 3 + ["not_run"] * 6
    assert "the cases ended at the third hang" in run.stdout


def test_a_card_that_is_in_use_is_not_accepted(qualify):
    run = qualify("busy")
    assert (outcome(run)[0], stage(run, "memory")["status"]) == (3, "unknown")
    assert "less than half" in reasons(run)


def test_a_peak_below_the_measured_rate_holds_nothing(qualify):
    run = qualify("low-peak")
    assert outcome(run) == (0, {})
    assert "share of the peak" not in values(run, "bandwidth")
    assert "theoretical peak" in untested(run)


def test_ways_of_rounding_are_reported_and_are_no_faults(qualify):
    run = qualify("flushes truncates")
    assert outcome(run) == (0, {})
    found = values(run, "numerics")
    assert (found["f32 subnormal results"], found["f64 subnormal results"]) == ("flushed to zero", "kept")
    assert (found["f32 subnormal inputs"], found["f32 multiply-add"]) == ("kept", "fused")
    assert [found[f"{dtype} matmul on plain: rounding"] for dtype in DTYPES[1:]] == ["to nearest"] + ["toward zero"] * 2
    assert [found[f"{dtype} matmul on plain: accumulator"] for dtype in DTYPES[1:]] == [41, 24, 24]


@pytest.mark.parametrize(
    ("faults", "kept", "is_slow"),
    [
        ("sags=0.25", 80, True),
        ("sags=0.1", 100 / 1.1, False),
        (f"sags=0.25 {POWER_CAPPED}", 80, False),
        (f"sags=0.5 {POWER_CAPPED}", 100 / 1.5, True),
    ],
)
def test_a_card_that_slows_after_a_while(qualify, faults, kept, is_slow):
    run = qualify(faults, "--level", "soak", *MINUTE)
    assert outcome(run) == ((4, {"soak": "slow"}) if is_slow else (0, {}))
    speeds = stage(run, "soak")["series"]["values"]
    assert (values(run, "soak")["speed kept"], speeds[0], speeds[-1]) == pytest.approx((kept, 100, kept), abs=0.1)


def test_a_card_that_does_not_say_why_it_slows_may_be_at_its_power_limit(qualify):
    assert outcome(qualify("sags=0.25 denied", *MINUTE)) == (3, {"telemetry": "unknown"})


@pytest.mark.parametrize(
    ("before", "now", "options", "is_slow"),
    [(0, 0.1, (), True), (0, 0.04, (), False), (0.2, 0, (), False), (0, 0.1, ("--tolerance", "15%"), False)],
)
def test_stages_are_held_against_a_baseline(qualify, before, now, options, is_slow):
    run = qualify(f"slow={now}", "--baseline", qualify(f"slow={before}").out / "results.json", *options)
    assert outcome(run) == ((4, {"bandwidth": "slow", "compute": "slow"}) if is_slow else (0, {}))
    assert ("triad: 1818 GB/s, and should be at least 1905 (the baseline has 2000)" in reasons(run)) == is_slow
    assert "known-good" not in untested(run)


def test_the_links_between_cards_are_checked(qualify):
    run = qualify("bad-peer=2 busy-peer=3", CARDS=4)
    assert outcome(run) == (1, {"bandwidth": "fail"})
    links = {name: value for name, value in values(run, "bandwidth").items() if "card:" in name}
    rate = pytest.approx(400)
    assert links == {"to card:1": rate, "from card:1": rate, "to card:2": "wrong", "to card:3": None}
    assert "to card:3" in untested(run)
    acceptance = run.report["acceptance"]
    assert (acceptance["card"]["verdict"], acceptance["node"]["verdict"]) == ("inconclusive", "rejected")


@pytest.mark.parametrize(
    ("faults", "row"),
    [("slow-link=9", "host to device"), ("slow-peers", "between cards"), ("slow-link=0.3 slow-peer=2 pcie", None)],
)
def test_links_are_held_against_a_baseline_and_compared(qualify, assay, faults, row):
    before = qualify(CARDS=4)
    run = qualify(faults, "--baseline", before.out, CARDS=4)
    assert outcome(run) == ((4, {"bandwidth": "slow"}) if row else (0, {})) and (row or "") in reasons(run)
    compared = assay("compare", before.out, qualify(faults, CARDS=4).out)
    assert compared.status == run.status and (row or "") in compared.stdout


def test_a_rejected_run_is_no_baseline(qualify):
    rejected = qualify("slow-memory").out
    run = qualify("", "--baseline", rejected)
    assert run.status == 2 and "was rejected" in run.stderr
    assert qualify("", "--baseline", rejected, "--force").status == 0


def test_stages_can_be_chosen(qualify):
    run = qualify("stuck-bit", "--stages", "Bandwidth, compute")
    assert outcome(run) == (0, {}) and "--stages leaves out" in untested(run)
    assert [name for name in STAGES[2:-1] if stage(run, name)["status"] != "skip"] == ["bandwidth", "compute"]
    assert run.report["acceptance"]["level"] == "quick, only health + bandwidth + compute"
    assert outcome(qualify("stuck-bit", "--stages", "memory")) == (1, {"memory": "fail"})


@pytest.mark.parametrize(("faults", "status"), [("", 0), ("remap-failed", 1), ("bad-add", 1), ("unusable", 3)])
def test_a_health_check_runs_one_case_and_reads_the_sensors(cards, faults, status):
    command = [cards.build / "assay", "qualify", "--plugin", cards.build / "tests/card.so", "--device", "card"]
    run = cards.run([*command, "--stages", "health", "--out", "out"], "out", faults=faults)
    assert run.status == status and len(run.results) == (status != 3)


def test_a_qualification_leaves_metrics(qualify):
    lines = (qualify("remap-failed", SLURMD_NODENAME='a"b').out / "metrics.prom").read_text().splitlines()
    labels = 'node="a\\"b",card="card",uuid="GPU-0000-0000"'
    assert f"assay_exit_status{{{labels}}} 1" in lines
    assert f'assay_bytes_per_second{{{labels},name="triad"}} 2e+12' in lines


def test_one_card_does_not_accept_a_node_of_several(qualify):
    alone, one_of_two = qualify(), qualify(CARDS=2)
    assert outcome(one_of_two) == (0, {})
    assert [run.report["acceptance"]["node"]["verdict"] for run in (alone, one_of_two)] == ["accepted", "inconclusive"]
    assert "other cards" in untested(one_of_two)


def test_the_cards_of_a_node_get_a_verdict_each(qualify):
    run = qualify("stuck-bit@1 uncorrected@2", "--device", "card:all", CARDS=3)
    assert run.status == 1
    cards = [json.loads((run.out / f"card-{card}/results.json").read_text()) for card in range(3)]
    blamed = [{reason["stage"] for reason in card["acceptance"]["reasons"]} for card in cards]
    assert blamed == [set(), {"memory"}, {"telemetry"}]


def test_fail_fast_skips_the_later_stages(qualify):
    run = qualify("stuck-bit", "--fail-fast")
    assert outcome(run) == (1, {"memory": "fail"} | dict.fromkeys(STAGES[4:-1], "skip"))


def test_a_killed_run_resumes_with_what_it_had_found(qualify):
    killed = qualify("dies narrow uncorrected")
    assert killed.status == -9
    run = qualify("", "--resume", out=killed.out)
    assert outcome(run) == (1, {"numerics": "fail", "telemetry": "fail"})
    assert "numerics" not in run.stderr
    assert "memory: pass" in run.stderr


def test_an_interrupted_soak_is_inconclusive(qualify):
    stopped = qualify("interrupts", "--duration", "600000")
    assert outcome(stopped) == (3, {"soak": "skip"})
    assert not stopped.report["complete"]
    assert values(stopped, "soak")["seeds"] >= 1


def test_the_known_faults_of_nvidia_s_libraries_are_not_held_against_a_card(qualify):
    line = "softmax f16 x=4 fill=signed"
    vendor = qualify("vendor", "-e", line)
    assert outcome(vendor) == (0, {})
    assert sorted(vendor.codes) == ["known_failure", "pass"]
    assert outcome(qualify("", "-e", line)) == (1, {"conformance": "fail"})


def test_bench_excuses_them_too_unless_the_library_is_named(assay, build):
    words = ["--plugin", build / "tests/card.so", "--device", "card", "-e", "softmax f16 x=4 fill=signed"]
    words += ["-e", "add f32 a=4 b=4 fill=signed"]
    unnamed = assay("bench", *words, env={"CARD_FAULTS": "vendor"})
    assert (unnamed.status, unnamed.codes.count("known_failure")) == (0, 1)
    assert assay("bench", *words, "--backend", "nvidia", env={"CARD_FAULTS": "vendor"}).status == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--level", "standrad"), "standard"),
        (("--stages", "memory,soke"), "the nearest is 'soak'"),
        (("--duration", "0"), "--duration"),
        (("--duration", "1e6"), "a week"),
        (("--policy", "no-such.policy"), "no-such.policy: No such file"),
    ],
)
def test_bad_options_are_refused_at_once(qualify, options, message):
    run = qualify("", *options)
    assert run.status == 2
    assert message in run.stderr
    assert not run.out.exists()


def test_a_run_of_some_cases_says_so(qualify):
    whole, shard = qualify(), qualify("", "--shard", "1/2")
    assert "the level's own cases" in untested(whole)
    assert ["other shards" in untested(run) for run in (whole, shard)] == [False, True]

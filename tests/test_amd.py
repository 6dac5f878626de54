"""The device `hip` and the backend `rocblas`, as they are built for AMD, run on the doubles of tests/amd/."""

from itertools import count

import pytest
from cards import uuids
from qualifying import outcome, values

MIB = 1 << 20


@pytest.fixture
def runtime(build):
    """The variables that put the double of the HIP runtime in the place of the real one."""
    if not (build / "plugins/hip.so").exists():
        pytest.skip("there is no hipcc")
    plugins = {"HIP_PLUGIN": build / "plugins/hip.so", "CARD_PLUGIN": build / "tests/card.so"}
    return plugins | {"LD_PRELOAD": build / "tests/hip-runtime.so"}


@pytest.fixture
def on_hip(assay, build, runtime):
    """Runs a command on the device `hip`. Keywords are the doubles' variables."""

    def run(verb, *words, faults="", **variables):
        variables = {"LD_LIBRARY_PATH": build / "tests/rocblas", "CARD_FAULTS": faults} | runtime | variables
        return assay(verb, *words, "--device", "hip", env={key: str(value) for key, value in variables.items()})

    return run


@pytest.fixture
def qualify_amd(assay, build, runtime, tmp_path):
    """Qualifies a simulated card whose memory moves so many GB/s, and which reports itself as HIP would."""
    numbers = count()

    def run(rate, *options, faults="", out=None, **variables):
        out = out or tmp_path / f"qualified{next(numbers)}"
        words = ["--plugin", build / "tests/amd-card.so", "--device", "card", "--out", out, "--level", "quick"]
        variables |= runtime | {
            "CARD_FAULTS": f"{faults} slow={2000 / rate - 1}",
            "LD_LIBRARY_PATH": build / "tests/amd-smi",
        }
        env = {key: str(value) for key, value in variables.items()}
        done = assay("qualify", *words, "--stages", "identity,bandwidth,telemetry", *options, env=env)
        done.out = out
        return done

    return run


@pytest.mark.parametrize(
    ("architecture", "partitions", "peak"),
    [
        ("gfx942", 1, 5325),
        ("gfx942", 2, 2662),
        ("gfx942", 8, 665.6),
        ("gfx950", 1, 8192),
        ("gfx90a", 1, 1638),
        ("gfx1201", 1, 644),
    ],
)
@pytest.mark.parametrize(("share", "verdict"), [(0.78, (0, {})), (0.39, (4, {"bandwidth": "slow"}))])
def test_a_card_at_half_its_speed_is_rejected(qualify_amd, architecture, partitions, peak, share, verdict):
    run = qualify_amd(
        share * peak, "--device", "card:0", ARCHITECTURE=architecture, CARDS=partitions, PARTITIONS=partitions
    )
    assert values(run, "bandwidth")["theoretical peak"] == pytest.approx(peak, rel=1e-3)
    assert outcome(run) == verdict


def test_a_card_whose_dies_are_not_known_is_held_to_no_peak(qualify_amd):
    run = qualify_amd(2500, faults="cut-down")
    assert outcome(run) == (0, {}) and "theoretical peak" not in values(run, "bandwidth")


def test_a_partition_is_judged_by_the_sensors_of_its_card(qualify_amd):
    runs = [
        qualify_amd(520, "--device", f"card:{index}", faults="uncorrected@1", CARDS=16, PARTITIONS=8)
        for index in (3, 11)
    ]
    assert [outcome(run) for run in runs] == [(0, {}), (1, {"telemetry": "fail"})]
    assert [values(run, "identity")["serial"] for run in runs] == ["S-1000", "S-1001"]


@pytest.mark.parametrize("faults", ["", "old-runtime"])
def test_partitions_that_share_a_uuid_are_told_apart_in_a_fleet_and_its_retests(qualify_amd, assay, tmp_path, faults):
    def tested(device, more=""):
        out = tmp_path / "fleet" / device.replace(":", "-")
        qualify_amd(2100, "--device", device, faults=f"{faults} {more}", out=out, CARDS=2, PARTITIONS=2)
        merged = assay("merge", tmp_path / "fleet")
        merged.out = tmp_path / "fleet"
        assert sorted(uuids(merged)) == ["GPU-0000000000000000", "GPU-0000000000000000-part1"]
        return merged.status

    assert tested("card:all", "slow-memory@1") == 4
    # A good run of the other partition must not clear the bad one.
    assert tested("card:0") == 4
    assert tested("card:1") == 0


def test_a_card_that_is_retested_whole_replaces_its_partitions(qualify_amd, assay, tmp_path):
    for rate, partitions in [(1000, 2), (4100, 1)]:
        qualify_amd(rate, "--device", "card:all", out=tmp_path / "fleet", CARDS=partitions, PARTITIONS=partitions)
    merged = assay("merge", tmp_path / "fleet")
    merged.out = tmp_path / "fleet"
    assert (merged.status, uuids(merged)) == (0, ["GPU-0000000000000000"])


def test_partitions_with_no_uuid_are_not_one_card(qualify_amd):
    run = qualify_amd(2100, "--device", "card:all", faults="nameless", CARDS=2, PARTITIONS=2)
    assert (run.status, uuids(run)) == (0, ["", ""])


@pytest.mark.parametrize(
    ("architecture", "faults", "cache", "hertz"),
    [
        ("gfx942", "", 256 * MIB, 1e8),
        ("gfx1201", "", 64 * MIB, 1e8),
        ("gfx90a", "", 8 * MIB, 25e6),
        ("gfx90a", "old-runtime", 8 * MIB, 1e8),
    ],
)
def test_a_timing_evicts_the_last_cache_and_holds_for_5_ms(on_hip, tmp_path, architecture, faults, cache, hertz):
    log = tmp_path / "launches"
    line = "matmul f32 a=8x8 b=8x8 fill=signed timed"
    run = on_hip("check", "--backend", "rocblas", "-e", line, faults=faults, ARCHITECTURE=architecture, LAUNCHES=log)
    assert run.status == 0
    launches = [line.split() for line in log.read_text().splitlines()]
    assert {16 * int(vectors) for name, vectors in launches if "evict" in name} == {2 * cache}
    assert max(int(ticks) for name, ticks in launches if "gate" in name) == pytest.approx(0.005 * hertz)


def test_a_later_launch_does_not_hide_one_that_failed(on_hip, tmp_path):
    log = tmp_path / "launches"
    run = on_hip(
        "check", "--backend", "hip", "-e", "sum f32 x=1000000 fill=signed", faults="refuses-first", LAUNCHES=log
    )
    assert "too many resources requested for launch" in run.stdout
    assert run.status == 1 and len([line for line in log.read_text().splitlines() if line.endswith(" 0")]) > 2


PRODUCTS = [
    "matmul {f64,f32,f16,bf16} a=33x17{,:t} b=17x9{,:t} out={,:t}",
    "matmul {f16,bf16} a=33x17 b=17x9 out=:f32",
    "matmul f32 a={17,1x17,3x5x17,2x1x5x17} b={17,17x1,3x17x9}",
    "scaled_matmul i8 a=33x17 b=17x9{,:t}",
]


@pytest.mark.parametrize("architecture", ["gfx942", "gfx90a"])
def test_rocblas_passes_in_each_layout_that_it_takes(on_hip, architecture):
    words = [word for line in PRODUCTS for word in ("-e", line)]
    run = on_hip("check", "--backend", "rocblas", *words, ARCHITECTURE=architecture)
    assert (run.status, set(run.codes)) == (0, {"pass"})
    assert "rocBLAS 4.2.1.double" in run.stdout


def test_rocblas_passes_or_declines_the_golden_files(on_hip):
    run = on_hip("check", "--backend", "rocblas", "--filter", "*matmul*", "golden")
    assert run.status == 0 and "pass" in run.codes


@pytest.mark.parametrize(
    ("faults", "line", "status"),
    [
        ("bad-unit", "matmul bf16 a=33x17 b=17x9", 1),
        ("flushes", "matmul f16 a=33x17 b=17x9", 1),
        ("no-i8", "scaled_matmul i8 a=33x17 b=17x9", 3),
    ],
)
def test_what_goes_wrong_in_rocblas_shows(on_hip, faults, line, status):
    assert on_hip("check", "--backend", "rocblas", "-e", line, faults=faults).status == status


@pytest.mark.parametrize(
    ("variables", "reason"),
    [({"LD_LIBRARY_PATH": ""}, "install rocBLAS"), ({"faults": "other-rocm"}, "another version of ROCm")],
)
def test_a_missing_rocblas_stops_only_a_run_that_names_it(on_hip, variables, reason):
    named = on_hip("check", "--backend", "rocblas", "-e", "matmul f32 a=8x8 b=8x8", **variables)
    if named.status == 0:
        pytest.skip("this machine has rocBLAS")
    assert named.status == 3 and reason in named.stderr
    others = on_hip("list", "backends", **variables)
    assert others.status == 0 and "hip/hip" in others.stdout and "hip/rocblas" not in others.stdout

"""The emulator runs the portable kernels and catches what hardware may let through; the build for AMD loads."""

import os
import re
from pathlib import Path

import pytest

ROWS = "sum f32 x=8x1000 axes=1 fill=integers"
SHORT_ROWS = "sum f32 x=8x100 axes=1 fill=integers"
OFFSET_ROWS = "sum f32 x=8x1000:offset1 axes=1 fill=integers"
MANY_ROWS = "sum f32 x=65536x1 axes=1 fill=integers"


def need(build, kind):
    note = build / "plugins" / f"{kind}.absent"
    if note.exists():
        pytest.skip(note.read_text().strip())


@pytest.fixture(params=["emu32", "emu64"])
def device(request, build):
    need(build, request.param)
    return request.param


@pytest.fixture
def row_sum(assay, build):
    """Checks lines with one of the backends of tests/emulator/row_sum.cu."""

    def check(device, backend, *lines, seed=1):
        need(build, device)
        plugin = build / "tests" / f"row_sum-{device}.so"
        options = [
            "--device",
            device,
            "--plugin",
            str(plugin),
            "--backend",
            backend,
            "--seed",
            str(seed),
            "--no-shrink",
        ]
        return assay("check", *options, *[word for line in lines for word in ("-e", line)])

    return check


def statuses(run):
    return [result["status"] for result in run.results]


def test_the_default_suite_passes_whole_and_without_speeds(assay, device):
    run = assay("check", "--device", device)
    assert run.status == 0, run.stdout + run.stderr
    portable = [result for result in run.results if result["backend"] == "hip"]
    # A gradient that is the same along a row cancels to zero there, and such a case is not judged.
    for result in (result for result in portable if result["status"] != "pass"):
        assert re.match(r"(softmax|layernorm)_backward .* grad=\S*strides\((\d+,)*0[,)]", result["case"])
        assert "zeros would pass" in result["reason"]
    assert any(result["suite"].endswith("emulator.suite") for result in portable)
    assert "emulat" in (run.out / "report.md").read_text()


def test_every_refusal_holds_for_the_ops_that_only_the_portable_kernels_have(assay, device):
    assert set(assay("check", "--device", device, "suites/parts/refusals.suite").codes) == {"pass"}


def test_a_timed_case_gets_no_speed(assay, device):
    run = assay("check", "--device", device, "-e", "add f32 a=1000 b=1000 timed")
    assert run.status == 0, run.stdout + run.stderr
    assert set(statuses(run)) == {"pass"}
    assert not any(result.get(key) for result in run.results for key in ("time_us", "gbps", "gflops", "efficiency"))


def test_the_sound_kernel_passes_every_line_that_shows_a_fault(row_sum, device):
    run = row_sum(device, "sound", ROWS, SHORT_ROWS, OFFSET_ROWS, MANY_ROWS)
    assert (run.status, statuses(run)) == (0, ["pass"] * 4), run.stdout + run.stderr


def test_a_reduction_for_32_lanes_fails_only_at_64(row_sum):
    narrow, wide = row_sum("emu32", "lanes_32", ROWS), row_sum("emu64", "lanes_32", ROWS)
    assert (narrow.status, statuses(narrow)) == (0, ["pass"])
    assert (wide.status, statuses(wide)) == (1, ["fail"])


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_missing_barrier_fails_the_same_way_each_time(row_sum, device, seed):
    first, second = (row_sum(device, "no_barrier", ROWS, seed=seed) for _ in range(2))
    assert (first.status, statuses(first)) == (1, ["fail"])
    assert first.results[0]["reason"] == second.results[0]["reason"]


def test_shared_memory_is_poisoned(row_sum, device):
    run = row_sum(device, "unset_shared", ROWS)
    assert (run.status, statuses(run)) == (1, ["fail"])


@pytest.mark.parametrize(
    ("backend", "harmless", "harmful", "message"),
    [
        ("misaligned", ROWS, OFFSET_ROWS, "4 bytes past a multiple of 16"),
        ("tall_grid", ROWS, MANY_ROWS, "1x65536x1 blocks"),
        ("skipped_shuffle", ROWS, SHORT_ROWS, "reach a shuffle"),
    ],
)
def test_a_fault_is_named_and_costs_only_its_case(row_sum, device, backend, harmless, harmful, message):
    run = row_sum(device, backend, harmful, harmless)
    passed = [result for result in run.results if result["status"] == "pass"]
    caught = [result for result in run.results if result["status"] != "pass"]
    assert (run.status, len(passed), len(caught)) == (1, 1, 1)
    assert message in caught[0]["reason"]


def test_a_barrier_that_some_threads_skip_is_named(row_sum, device):
    run = row_sum(device, "skipped_barrier", ROWS)
    assert run.status == 1
    assert "of the 128 threads" in run.results[0]["reason"]
    assert "reach the barrier" in run.results[0]["reason"]


def test_the_build_for_amd_loads_and_finds_no_card(assay, build):
    need(build, "hip")
    if Path("/dev/kfd").exists():
        pytest.skip("this machine has an AMD card")
    for name in ("hip.so", "hip-hip.so"):
        plugin = build / "plugins" / name
        for target in os.environ.get("HIP_ARCH", "gfx90a,gfx1030").split(","):
            assert f"amdgcn-amd-amdhsa--{target}".encode() in plugin.read_bytes()
    run = assay("check", "--device", "hip", "--plugin", str(build / "plugins" / "hip-hip.so"), "-e", "neg f32 x=4")
    assert run.status == 3
    assert "no AMD device" in run.stderr

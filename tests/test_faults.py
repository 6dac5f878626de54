"""The fault corpus: its kernels are right without their faults, and its scoring tells caught from missed."""

import itertools
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

FAULTS = Path(__file__).resolve().parent / "faults"
sys.path.insert(0, str(FAULTS))

import eager  # noqa: E402
import rules  # noqa: E402
import saved  # noqa: E402
import score  # noqa: E402

DEVICES = ["cpu", "cuda", "emu32", "emu64"]


def plugin(build, name):
    path = build / "tests" / "faults" / f"{name}.so"
    if name.startswith("emu") and (build / "plugins" / f"{name}.absent").exists():
        pytest.skip("the emulator is not built")
    return path


def run_score(build, *arguments):
    command = [sys.executable, "-S", FAULTS / "score.py", "--build", build, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


def passed_ops(run, backend):
    passed = [result for result in run.results if result["backend"] == backend and result["status"] == "pass"]
    return {result["case"].split()[0] for result in passed}


def test_every_row_of_the_table_is_read_and_planted():
    rows = re.findall(r"^FAULT\((\w+)", score.CORPUS, re.MULTILINE)
    assert len(rows) >= 100
    assert {fault.name for fault in score.read_corpus(DEVICES)} == set(rows)
    sources = "".join(path.read_text() for path in FAULTS.glob("*.c*"))
    assert set(rows) <= set(re.findall(r"\w+", sources))


@pytest.mark.parametrize("device", ["cpu", "emu32", "emu64"])
def test_kernels_pass_without_their_faults(assay, build, device):
    run = assay("check", "quick", "--untimed", "--device", device, "--plugin", plugin(build, device))
    assert run.status == 0, run.stdout
    assert passed_ops(run, "sound") >= {fault.op for fault in score.read_corpus([device])}
    if device == "cpu":
        assert passed_ops(run, "validating") == {"add", "matmul", "gather"}


def test_right_kernels_pass(assay, build):
    run = assay("check", "quick", "--untimed", "--plugin", plugin(build, "right"))
    assert run.status == 0, run.stdout
    assert passed_ops(run, "sequential") | passed_ops(run, "split") == set(score.RIGHT_OPS)
    assert passed_ops(run, "truncating") >= {"sum", "matmul", "attention", "attention_backward", "scaled_matmul"}


def test_a_running_variance_may_lose_a_spread_of_one_ulp(assay, build):
    line = "{layernorm,layernorm_backward} f32 x=3x2:values(10000,10000.001,10000.001,10000,1,2) eps=1e-12 fill=signed"
    run = assay("check", "-e", line, "--plugin", plugin(build, "right"), "--backend", "sequential-fma")
    assert run.status == 0, run.stdout
    assert "layernorm" in passed_ops(run, "sequential-fma")


def test_a_truncating_sum_of_many_equal_terms_declares_its_sequence(assay, build):
    line = "mean f16 x=1x1x1x1x2x131071x2 keepdims=1 fill=constant seed=11"
    run = assay("check", "-e", line, "--plugin", plugin(build, "right"), "--backend", "truncating")
    assert run.status == 0, run.stdout
    assert "mean" in passed_ops(run, "truncating")


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("matmul f32 a=32x500 b=500x32", 8),
        ("scaled_matmul e4m3 a=16x1024 b=1024x16 a_scale=16x2 b_scale=2x16", 5),
        ("attention_backward f32 q=1x4x33x16 k=1x2x70x16 v=1x2x70x16", 4),
        ("cumsum f32 x=4x2000 axis=1", 3),
    ],
)
def test_right_kernels_differ(assay, build, line, count):
    run = assay("check", "-e", f"{line} fill=signed", "--plugin", plugin(build, "right"))
    assert [result["status"] for result in run.results] == ["pass"] * count, run.stdout
    assert len({result["bound_used"] for result in run.results}) == count


def test_styles_take_turns_at_a_large_case_only(build, tmp_path):
    suite = tmp_path / "two.suite"
    suite.write_text("matmul f16 a={2,64}x256 b=256x16 fill=signed\n")

    def styles_by_case(turn):
        results = score.run_right(["matmul"], build, [str(suite)], turn)
        passed = [result for result in results if result["status"] == "pass"]
        return [{result["backend"] for result in passed if f"a={rows}x" in result["case"]} for rows in (2, 64)]

    every_style = {"sequential", "reversed", "pairwise", "split", "truncating"}
    small, large = zip(*map(styles_by_case, range(4)), strict=True)
    assert styles_by_case(None) == [every_style, every_style]
    assert all(styles == every_style for styles in small)
    assert all(len(styles) == 2 and "truncating" in styles for styles in large)
    assert set().union(*large) == every_style


def test_a_catch_shows_what_the_common_rules_say(build, tmp_path):
    suite = tmp_path / "one.suite"
    suite.write_text("matmul f32 a=64x64 b=64x64 fill=signed\n")
    done = run_score(build, "--suite", suite, "--only", "MATMUL_TF32")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"MATMUL_TF32 .* caught +values +fails +passes +passes +- +matmul f32 a=64x64", done.stdout)
    assert "1 of 1 faults caught" in done.stdout


@pytest.mark.parametrize(("fault", "verdict"), [("ATTENTION_HALF_SCORES", "passes"), ("ATTENTION_DIAGONAL", "fails")])
def test_a_catch_in_attention_shows_what_twice_eager_says(build, tmp_path, fault, verdict):
    suite = tmp_path / "one.suite"
    suite.write_text("attention bf16 q=1x2x17x64 k=1x2x70x64 v=1x2x70x64 causal fill=sharp\n")
    done = run_score(build, "--suite", suite, "--only", fault)
    assert re.search(rf"{fault} .* caught +values +(\w+ +){{3}}{verdict} +attention", done.stdout), done.stdout
    assert f"twice eager passes {int(verdict == 'passes')} of the 1 " in done.stdout


@pytest.mark.parametrize(
    ("fault", "line"),
    [
        ("ATTENTION_HEAD_MODULO", "attention f16 q=2x4x9x8 k=2x2x20x8 v=2x2x20x4 mask=2x1x9x20 sinks=4 window=(9,2)"),
        (
            "PAGED_HEAD_BY_SHIFT",
            "paged_attention f16 q=9x6x8 k=20x4x2x8 v=20x4x2x8 pages=3x6 lengths=3 starts=4 causal",
        ),
        (
            "BACKWARD_DEFAULT_SCALE",
            "attention_backward f16 q=2x4x9x8 k=2x2x20x8 v=2x2x20x4 mask=9x20:f16 sinks=4 scale=1 softcap=2 causal",
        ),
    ],
)
def test_the_model_of_eager_is_a_few_roundings_from_the_truth(build, tmp_path, fault, line):
    arguments = ["--backend", "faulty", "--save-failures", "-e", f"{line} fill=signed"]
    [result] = score.check(build, str(tmp_path), "cpu", "cpu", arguments, ASSAY_FAULT=fault)
    case = saved.Saved(tmp_path / result["failure"]["saved"])
    outputs = eager.eager_outputs(case)
    assert set(outputs) == set(case.outputs)
    for name, values in outputs.items():
        truth = case.elements(name)
        largest = max(abs(value) for value in truth if math.isfinite(value))
        assert 2**-17 * largest < rules.largest_error(truth, values) < 2**-8 * largest, name


def test_a_miss_fails_the_run_though_a_catch_is_recorded(build, tmp_path):
    assert ("MATMUL_TF32", "cpu") in score.read_catches()
    suite = tmp_path / "one.suite"
    suite.write_text("matmul f32 a=63x64 b=64x64 fill=signed\n")
    done = run_score(build, "--suite", suite, "--only", "MATMUL_TF32")
    assert done.returncode == 1
    assert "MISSED MATMUL_TF32" in done.stdout


def test_a_recorded_catch_that_passes_is_followed_by_the_search(build, monkeypatch):
    fault = next(fault for fault in score.read_corpus(["cpu"]) if fault.name == "MATMUL_TF32")
    harmless, telling = (f"matmul f32 a={rows}x64 b=64x64 fill=signed" for rows in (63, 64))
    monkeypatch.setattr(score, "read_catches", lambda: {(fault.name, "cpu"): harmless})
    assert score.score_fault(fault, build, ["unused"], [harmless]).verdict == "MISSED"
    assert score.score_fault(fault, build, ["unused"], [harmless, telling]).case == telling


def test_a_case_that_fails_without_the_fault_is_no_catch(build, tmp_path):
    suite = tmp_path / "one.suite"
    suite.write_text("matmul f32 a=2x3 b=3x4 expect=matmul_incompatible\n")
    done = run_score(build, "--suite", suite, "--only", "MATMUL_TF32")
    assert done.returncode == 1
    assert "UNSOUND MATMUL_TF32" in done.stdout


@pytest.mark.parametrize(
    ("dtype", "reference", "got", "expected"),
    [
        ("F32", [1.0, math.nan, math.inf], [1.00001, math.nan, math.inf], (True, True, True)),
        ("F32", [1.0], [1.0001], (False, True, True)),
        ("F32", [1.0, 100.0], [1.5, 100.0], (False, True, False)),
        ("F32", [1e-6], [0.0], (True, False, True)),
        ("F32", [1.0], [math.nan], (False, False, False)),
        ("F16", [65520.0], [math.inf], (True, True, True)),
        ("BF16", [1.0], [1.0078125], (True, True, True)),
        ("I64", [2**60], [2**60 + 1], (False, True, True)),
    ],
)
def test_common_rules(dtype, reference, got, expected):
    assert rules.rules_pass(dtype, reference, got) == expected


def test_narrow_floats_are_decoded():
    assert [saved.values_by_bits("F16", 16)[bits] for bits in (1, 0x3C00, 0xFBFF, 0x7C00)] == [
        2**-24,
        1,
        -65504,
        math.inf,
    ]
    assert saved.values_by_bits("BF16", 16)[0xC0A0] == -5
    assert saved.values_by_bits("F8_E4M3", 8)[0x7E] == 448
    assert saved.values_by_bits("F8_E4M3FNUZ", 8)[0xFF] == -240
    assert math.isnan(saved.values_by_bits("F8_E5M2FNUZ", 8)[0x80])
    assert saved.values_by_bits("F8_E8M0", 8)[128] == 2
    assert saved.values_by_bits("F4", 4)[:10] == [0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5]


@pytest.mark.parametrize("suite", ["quick", "standard"])
def test_a_suite_casts_every_dtype_to_every_other(assay, suite):
    lines = assay("list", "cases", "--device", "cpu", "--filter", "cast *", suite).stdout.splitlines()
    pairs = {(line.split()[1], re.search(r" to=(\w+)", line)[1]) for line in lines if "expect=" not in line}
    dtypes = ["f64", "f32", "f16", "bf16", "i32", "i64", "bool", "i8", "u8", "e4m3", "e5m2"]
    assert pairs >= set(itertools.product(dtypes, repeat=2))

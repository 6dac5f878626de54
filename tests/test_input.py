"""Suites as people save them give the same cases, and bad input is refused before anything runs."""

import json
import struct

import numpy as np
import pytest
from safetensors.numpy import save

CLEAN = """\
# sizes
let k={2,3}
add {f32,f16} a=${k}x4 b=4:offset1 fill=signed
sum bf16 x=3x4x5 axes={(1,2),0} keepdims=1 fill=integers  # a comment
include more.suite
"""


@pytest.fixture
def cases(assay):
    def listed(*arguments):
        run = assay("list", "cases", "--device", "cpu", *arguments)
        assert run.status == 0, run.stderr
        return run.stdout.splitlines()

    return listed


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("\n", "  \n\n   \n\t"),
        CLEAN.upper().replace("MORE.SUITE", "more.suite"),
        CLEAN.replace(",", ", ").replace("=", " = "),
        CLEAN.replace(" fill", " \\\n    fill"),
        CLEAN.replace("more.suite", '"more.suite"').rstrip(),
    ],
)
def test_a_suite_as_it_is_saved_gives_the_clean_cases(cases, tmp_path, saved):
    (tmp_path / "more.suite").write_text("neg i32 x=${k} fill=signed\n")
    (tmp_path / "saved.suite").write_bytes(saved.encode())
    assert cases(tmp_path / "saved.suite") == [
        *(f"add {dtype} a={k}x4 b=4:offset1 fill=signed" for dtype in ("f32", "f16") for k in (2, 3)),
        "sum bf16 x=3x4x5 axes=(1,2) keepdims=1 fill=integers",
        "sum bf16 x=3x4x5 axes=0 keepdims=1 fill=integers",
        "neg i32 x=2 fill=signed",
        "neg i32 x=3 fill=signed",
    ]


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("take f32 index=2:i64 x=5x3 axis=0", "gather f32 x=5x3 index=2"),
        ("add f32 b=4:offset0:step1 a=3x4:perm(1,0) out=3x4:f32", "add f32 a=3x4:t b=4"),
        ("neg f32 x=2x3x4:offset2:rev(-1,0):pitch1", "neg f32 x=2x3x4:pitch1:rev(0,2):offset2"),
        (
            "conv2d f32 x=1x1x5x5 w=1x1x3x3 pad=(1,2,1,2) stride=(2,2)",
            "conv2d f32 x=1x1x5x5 w=1x1x3x3 stride=2 pad=(1,2)",
        ),
        ("sum f32 x=3x4 axes=(0,1) keepdims", "sum f32 x=3x4 keepdims=1"),
        ("layernorm f32 x=3 eps=0.00001", "layernorm f32 x=3"),
        ("roll f32 x=3x4 shifts=(1,1) axes=(0,1)", "roll f32 x=3x4 shifts=1 axes=(0,1)"),
        ("neg f32 x=3:values(+1.50,NaN,-0.0)", "neg f32 x=3:values(1.5,nan,-0)"),
    ],
)
def test_each_case_has_one_spelling(cases, written, canonical):
    assert cases("-e", f"{written} fill=signed", "-e", f"{canonical} fill=signed") == [f"{canonical} fill=signed"]


def test_braces_ranges_conditions_and_fills(cases):
    assert [line.split()[2] for line in cases("-e", "neg f32 x={1..3,8..24..8,2{0,1},6..5} fill=signed")] == [
        f"x={n}" for n in (1, 2, 3, 8, 16, 24, 20, 21, 6, 5)
    ]
    assert cases("-e", "if gpu neg f32 x=1", "-e", "if cpu neg f32 x=2 timed", "-e", "if plugin neg f32 x=3") == [
        "neg f32 x=2 fill=signed timed",
        "neg f32 x=2 fill=wide",
        "neg f32 x=2 fill=special",
    ]
    assert len(cases("-e", "let m,n={1,2,3}", "-e", "add f32 a=${m}x${n} b=${n} fill=signed")) == 9


def test_a_sample_covers_every_pair_for_each_op_and_follows_the_seed(cases):
    line = "pairwise {neg,abs} f32 x={1..7}x{1..6}x{1..5}x{1..4}x{1..3} fill=signed"
    sample = cases("-e", line)
    assert sample == cases("-e", line) != cases("-e", line, "--seed", 2)
    for op in "neg", "abs":
        shapes = [case.split()[2][2:].split("x") for case in sample if case.startswith(op)]
        assert len(shapes) < 60
        for i in range(5):
            for j in range(i):
                assert len({(shape[i], shape[j]) for shape in shapes}) == (7 - i) * (7 - j)


def test_a_draw_takes_so_many_lines_of_a_vast_product_and_follows_the_seed(cases):
    lines = "-e", "let n={1..9999}", "-e", "draw 5 add f32 a={1..9999}x${n} b=${n} fill=signed"
    drawn = cases(*lines)
    assert len(drawn) == 5 and drawn == cases(*lines) and not set(drawn) & set(cases(*lines, "--seed", 2))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("matmull f32 a=2 b=2", ["'matmull'", "'matmul'"]),
        ("add f23 a=2 b=2", ["'f23'", "'f32'"]),
        ("add a=2 b=2", ["needs a dtype"]),
        ("add f32 a=2", ["'b'"]),
        ("add f32 a=2 b=2 a=2", ["twice"]),
        ("sum f32 x=2 axis=0", ["'axis'", "'axes'"]),
        ("add f32 a=2:ofset1 b=2", ["'ofset1'", "'offset'"]),
        ("add f32 a=2 b=2 fill=sined", ["'sined'", "'signed'"]),
        ("add f32 a=2 b=2 timd", ["'timd'", "'timed'"]),
        ("add f32 a=2 b=3 expect=elementwise_missmatch", ["'elementwise_mismatch'"]),
        ("add f32 a=2,3 b=2", ["'2,3'", "2x3"]),
        ("add f32 a=99999999999999999999 b=1", ["'99999999999999999999'"]),
        ("neg f32 x=1x1x1x1x1x1x1x1x1", ["limit of 8"]),
        ("neg f32 x=2 seed=9007199254740992", ["2^53"]),
        ("neg f32 x=2:values(1,2,3)", ["3 values for 2"]),
        ("neg i32 x=2:values(1.5)", ["'1.5'"]),
        ("neg f32 x=2x3:perm(0,0)", ["repeated"]),
        ("neg f32 x=2x3:strides(1)", ["1 strides for rank 2"]),
        ("cast f32 x=2", ["'to'"]),
        ("matmul f32 a=2x5 b=3x7", ["matmul_incompatible", "5 is not 3", "b=5x7"]),
        ("gather f32 x=5 index=1:values(5)", ["index_out_of_range"]),
        ("neg f32 x={1,2", ["closing"]),
        ("neg f32 x={1..x}", ["'{1..x}'"]),
        ("neg f32 x=${sise}", ["'sise'", "'size'"]),
        ("neg f32 x=${loop}", ["defined by itself"]),
        ("neg f32 x={1..9999999999}", ["limit of 1000000"]),
        ("neg f32 x={1..1000}x{1..1000}x{1..1000}", ["limit of 1000000"]),
        ("neg f32 x=1" + " " * 9000, ["limit of 8192"]),
        ("draw some neg f32 x={1..9}", ["'draw' needs a count"]),
        ("draw 0 neg f32 x={1..9}", ["'draw' needs a count"]),
        ("draw 3", ["'draw' needs a count and a line"]),
        ("if gup neg f32 x=1", ["'gup'", "'gpu'"]),
        ("if gpu neg f32 y=1", ["'y'"]),
        ("inclued other.suite", ["'include'"]),
        ("include missing.suite", ["missing.suite", "No such file"]),
        ("include ./bad.suite", ["cycle"]),
    ],
)
def test_a_bad_line_is_named_before_anything_runs(assay, tmp_path, line, words):
    suite = tmp_path / "bad.suite"
    suite.write_text(f"let size=3\nlet loop=${{loop}}\nneg f32 x=3\n{line}\n")
    run = assay("check", suite)
    assert run.status == 2
    assert all(word in run.stderr for word in [f"{suite}:4:", *words]), run.stderr
    assert not run.out.exists()


def test_utf16_is_named(assay, tmp_path):
    (tmp_path / "wide.suite").write_text("neg f32 x=3\n", encoding="utf-16")
    run = assay("check", tmp_path / "wide.suite")
    assert run.status == 2 and "UTF-8" in run.stderr


def golden(case="add f32", **changes):
    ones = np.ones(4, dtype=np.float32)
    tensors = {
        name: value for name, value in ({"a": ones, "b": ones, "out": 2 * ones} | changes).items() if value is not None
    }
    return save(tensors, {"case": case} if case else None)


def with_header(change):
    data = golden()
    length = struct.unpack("<Q", data[:8])[0]
    header = json.loads(data[8 : 8 + length])
    change(header)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data[8 + length :]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "truncated"),
        (golden()[:30], "truncated"),
        (golden()[:-1], "truncated"),
        (golden() + b"x", "belong to no tensor"),
        (golden(case=None), "no 'case'"),
        (golden(case="ad f32"), "'add'"),
        (golden(case="add f16"), "dtype_mismatch"),
        (golden(case="add f32 a=5"), "disagree on 'a'"),
        (golden(b=None), "no tensor 'b'"),
        (golden(out=None, output=np.ones(4)), "'out'"),
        (golden(out=np.ones(5)), "dimension_constraint_violated"),
        (golden(out=np.ones(4, dtype=np.float16)), "must be f32 or f64"),
        (golden(case="gather f32", a=None, b=None, x=np.ones(2, np.float32), index=np.arange(4)), "index_out_of_range"),
        (with_header(lambda header: header["a"].update(shape=[5])), "do not hold 5 of F32"),
        (with_header(lambda header: header["a"].update(shape=[2**62, 4])), "do not hold"),
        (with_header(lambda header: header["a"].update(dtype="C64")), "unknown dtype"),
        (with_header(lambda header: header["a"].update(header["b"])), "shares its bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_golden_file_is_refused(assay, tmp_path, data, words):
    (tmp_path / "bad.safetensors").write_bytes(data)
    run = assay("check", tmp_path / "bad.safetensors")
    assert run.status == 2
    assert "bad.safetensors" in run.stderr and words in run.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["chek"], "'check'"),
        (["check", "--devise", "cpu"], "'--device'"),
        (["check", "--device", "cdua"], "'cuda'"),
        (["check", "--backend", "smid"], "'simd'"),
        (["check", "--jobs", "0"], "--jobs"),
        (["check", "--timeout", "soon"], "'soon'"),
        (["check", "--seed"], "needs a value"),
        (["check", "missing.suite"], "No such file"),
        (["check", "quick", "--known", "missing.known"], "No such file"),
        (["check", "quick", "--known", "suites/quick.suite"], "lacks its reason"),
        (["check", "quick", "--out", "/proc/assay"], "/proc/assay"),
        (["check", "--device", "cuda:77", "-e", "ad f32"], "'add'"),
        (["check", "--plugin", "missing.so"], "No such file"),
        (["check", "--plugin", "README.md"], "cannot be loaded"),
        (["list", "opps"], "'ops'"),
    ],
)
def test_bad_usage_is_named(assay, arguments, words):
    run = assay(*arguments)
    assert run.status == 2 and words in run.stderr


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        ("other version", "ABI version 2"),
        ("other size", "size of the assay_kernel"),
        ("misspelt op", "the nearest is 'add'"),
        ("crashes loading", "while loading misfit.so"),
        ("exits loading", "exited with status 0 while loading"),
    ],
)
def test_an_unsound_plugin_is_refused(misfit, behaviour, words):
    run = misfit(behaviour, "add f32 a=1 b=1")
    assert run.status == 2 and words in run.stderr


def test_a_library_that_is_no_plugin_is_refused(assay, build):
    run = assay("check", "--plugin", build / "libassay.so.0")
    assert run.status == 2 and "does not define assay_plugin_entry" in run.stderr


@pytest.mark.parametrize("command", ["check", "bench", "devices", "list", "report"])
def test_each_command_has_help(assay, command):
    run = assay(command, "--help")
    assert run.status == 0 and run.stdout.startswith(f"usage: assay {command}")


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_the_suites_are_valid_whatever_the_seed_samples(cases, seed):
    assert len(cases("full", "suites/parts/round-shapes.suite", "--seed", seed)) > 20000


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        *((f"neg {name} x=4", "neg f16 x=4") for name in ("float16", "fp16", "half", "torch.float16")),
        ("neg bfloat16 x=4", "neg bf16 x=4"),
        ("cast torch.float32 x=4 to=fp16", "cast f32 x=4 to=f16"),
        ("neg\u00a0f32\u00a0x=4", "neg f32 x=4"),
        *((f"neg f32 x={shape}", "neg f32 x=2x3") for shape in ("2 x 3", "2\u00d73", "[2,3]", "[2, 3]", "(2, 3)")),
    ],
)
def test_a_line_may_be_typed_as_people_do(cases, typed, clean):
    assert cases("-e", typed) == cases("-e", clean)


def test_a_thousands_separator_is_refused(assay):
    run = assay("check", "-e", "neg f32 x={1,000}")
    assert run.status == 2 and "000" in run.stderr

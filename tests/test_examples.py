"""The example plugins, built against an installed tree by the commands in their own comments."""

import re
import shutil

import installed
import numpy as np
import pytest
from safetensors.numpy import save_file

user = installed.user


def example(user, name, old="", new=""):
    """Builds an example, or a changed copy, and returns the command that checks it."""
    source = (user.tree / "share/doc/assay/examples" / name).read_text()
    assert not old or source.count(old) == 1
    (user.folder / name).write_text(source.replace(old, new))
    *building, checking = re.findall(r"^//     (.*)", source, re.M)
    user.shell("\n".join(building))
    return checking


def cases(user, status):
    return [result["case"] for result in user.results(status)]


def timed(user):
    return [result for result in user.results("pass") if result.get("time_us", 0) > 0]


def test_the_smallest_plugin_passes_and_a_copy_that_drops_nan_fails(user):
    user.shell(example(user, "relu.c"))
    assert len((user.folder / "relu.c").read_text().splitlines()) <= 25
    assert len(cases(user, "pass")) >= 100
    user.shell(example(user, "relu.c", "x[i] < 0 ? 0 : x[i]", "x[i] > 0 ? x[i] : 0"), status=1)
    assert any("fill=special" in case for case in cases(user, "fail"))


def test_a_narrow_kernel_is_tested_on_what_it_takes(user):
    printed = user.shell(example(user, "narrow.c"))
    passed = [case for case in cases(user, "pass") if "expect=" not in case]
    assert len(passed) >= 200 and timed(user)
    assert all(case.startswith("maximum f16 ") for case in passed)
    untested = printed.partition("Not tested")[2]
    for reason in ["no kernel for f32", "only contiguous", "aligned to 16 bytes", "multiples of 8", "no scalars"]:
        assert reason in untested


@pytest.mark.parametrize("tile", [2, 8, 128])
def test_a_narrow_kernel_meets_the_tail_of_its_tile(user, tile):
    # Sizes below one tile stay right, so that only a tail after whole tiles can show the fault.
    checking = example(user, "narrow.c", "i < vectors;", f"i < vectors - (vectors > {tile} ? vectors % {tile} : 0);")
    user.shell(f"{checking} --untimed --no-shrink", status=1)


def test_a_new_op_gets_fills_layouts_refusals_and_timing(user):
    user.shell(example(user, "new_op.c"))
    passed = "\n".join(cases(user, "pass"))
    for word in ["fill=signed", "fill=integers", "fill=special", ":t ", ":pitch3", "expect=elementwise_mismatch"]:
        assert word in passed
    [timing] = timed(user)
    assert timing["gflops"] * timing["time_us"] == pytest.approx(2 * 1024 * 1024 / 1000, rel=0.01)


STORE = "[assay_offset(out, row)] = sum;"


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("a_row[k * a_step]", "a_row[k]", "-e 'dot f32 a=2x2:t b=2x2 fill=signed"),
        ("float sum = 0;", "float sum = 1e-3F;", "elements wrong"),
        ("sum += a_row", "sum += isnan(a_row[k * a_step]) ? 0 : a_row", "fill=special"),
        (STORE, STORE + " if (length == 7) ((float *)out->data)[-1] = 0;", "wrote outside out"),
    ],
    ids=["layout and shrinking", "accuracy", "special values", "guard"],
)
def test_a_new_op_shows_faults(user, old, new, shown):
    assert shown in user.shell(f"{example(user, 'new_op.c', old, new)} --untimed", status=1)


def test_a_new_op_has_golden_files(user):
    example(user, "new_op.c")
    a, b = np.random.default_rng(1).uniform(-1, 1, (2, 3, 40)).astype(np.float32)
    out = (a.astype(np.float64) * b).sum(axis=-1)
    for error, status in [(0, 0), (1e-3, 1)]:
        save_file({"a": a, "b": b, "out": out + error}, user.folder / "dot.safetensors", {"case": "dot f32"})
        user.shell("assay check --plugin new_op.so --backend mine,reference dot.safetensors", status=status)
        assert {result["backend"] for result in user.results("fail" if error else "pass")} == {"mine", "reference"}


def test_a_new_device_is_checked_and_timed(user):
    user.shell(example(user, "new_device.c"))
    assert len(cases(user, "pass")) >= 100
    assert {result["device"] for result in user.results("pass")} == {"toy"}
    user.shell("assay check --plugin new_device.so -e 'neg f32 x=4096 timed'")
    assert timed(user)
    example(user, "new_device.c", "i < count;", "i <= count;")
    assert "wrote outside out" in user.shell("assay check --plugin new_device.so -e 'neg f32 x=5'", status=1)


@pytest.mark.parametrize(("name", "compiler", "kind"), [("add.cu", "nvcc", "cuda"), ("square.hip", "hipcc", "hip")])
def test_a_gpu_example_builds_and_loads(user, name, compiler, kind):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not on PATH")
    # The tree has the CPU alone. assay asks for the GPU only once it has loaded the plugin and verified its records.
    assert f"device {kind}:" in user.shell(example(user, name), status=3)

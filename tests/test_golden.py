"""The committed golden files, the scripts that make and convert them, and the reference's verdict on them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors

GOLDEN = Path(__file__).resolve().parent.parent / "golden"
ONNX_TESTS = Path("/usr/share/libonnx-testdata/data/node")


def run_script(name, *arguments):
    command = [sys.executable, "-B", GOLDEN / "scripts" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def metadata_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()


def contents_of(folder):
    return {
        str(path.relative_to(folder)): (metadata_of(path), dict(safetensors.deserialize(path.read_bytes())))
        for path in folder.rglob("*.safetensors")
    }


@pytest.fixture
def generated(tmp_path):
    run = run_script("generate.py", tmp_path / "golden")
    assert run.returncode == 0, run.stderr
    return tmp_path / "golden"


def test_committed_files_hold_what_the_script_makes(generated):
    """The script's inexact values come from mpmath and not from libm, so every bit must agree on any machine."""
    made, committed = contents_of(generated), contents_of(GOLDEN)
    assert made.keys() == committed.keys()
    assert [name for name in made if made[name] != committed[name]] == []


def test_regenerating_touches_only_what_is_wrong(generated):
    before = contents_of(generated)
    altered, truncated, stale = (generated / "add" / f"{name}.safetensors" for name in ("f32", "f64", "old"))
    content = altered.read_bytes()
    altered.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    truncated.write_bytes(content[:100])
    stale.write_bytes(content)
    run = run_script("generate.py", generated)
    assert sorted(run.stdout.splitlines()) == [str(altered), str(truncated), str(stale)]
    assert contents_of(generated) == before


def test_every_op_and_dtype_is_covered(assay):
    entries = re.findall(r"^(\w+)\n(?: .*\n)*?  dtypes +(.*)", assay("list", "ops").stdout, re.MULTILINE)
    listed = {(op, dtype) for op, dtypes in entries for dtype in re.findall(r"\w+", dtypes)}
    covered = {tuple(metadata_of(path)["case"].split()[:2]) for path in GOLDEN.rglob("*.safetensors")}
    assert covered == listed


def test_folder_stays_small():
    assert sum(path.stat().st_size for path in GOLDEN.rglob("*") if path.is_file()) < 3_000_000


def test_reference_passes_every_file(assay):
    run = assay("check", "--device", "cpu", "--backend", "reference", GOLDEN)
    assert run.status == 0, run.stdout + run.stderr
    assert [result["status"] for result in run.results] == ["pass"] * len(list(GOLDEN.rglob("*.safetensors")))


@pytest.mark.skipif(not ONNX_TESTS.is_dir(), reason="the package libonnx-testdata is not installed")
def test_each_onnx_test_is_converted_or_listed(tmp_path):
    run = run_script("convert_onnx.py", ONNX_TESTS, tmp_path)
    assert run.returncode == 0, run.stderr
    converted = [path.stem for path in tmp_path.rglob("*.safetensors")]
    rows = [line.split("\t") for line in (tmp_path / "unconverted.tsv").read_text().splitlines()[1:]]
    reasons = {name: reason for name, reason, _ in rows}
    assert sorted([*converted, *reasons]) == sorted(test.name for test in ONNX_TESTS.iterdir())
    assert len(converted) >= 145
    assert reasons["test_acos"] == "no such op"


def test_missing_onnx_tests_are_an_error(tmp_path):
    run = run_script("convert_onnx.py", tmp_path / "absent", tmp_path / "out")
    assert run.returncode == 2
    assert "libonnx-testdata" in run.stderr

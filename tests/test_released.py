"""What was built against a release, or stored with it, goes on working. Nothing in tests/released/ may be changed."""

import json
import re
import shutil
import subprocess

import pytest
import qualifying
from conftest import ROOT

qualify = qualifying.qualify

CLAIMS = """
#include <stddef.h>
#define SAME_TYPE(thing, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(thing), __VA_ARGS__), #thing);
#define VALUE(expression, value) _Static_assert((expression) == (value), #expression);
#define FIELD(type, name, offset, ...) \\
    _Static_assert(offsetof(type, name) == (offset), #name); SAME_TYPE(((type *)0)->name, __VA_ARGS__)
#define DECLARED(name, ...) SAME_TYPE(name, __VA_ARGS__)
#define EXPORTED(name, ...) SAME_TYPE(name, __VA_ARGS__) __typeof__(name) *linked_##name = name;
#include "interface.inc"
int main(void) {}
"""


@pytest.fixture(params=sorted((ROOT / "tests/released").iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def test_the_headers_and_the_library_keep_their_interface(stored, build):
    include = ROOT / "harness/include"
    headers = "".join(f"#include <assay/{path.name}>\n" for path in (include / "assay").iterdir())
    (stored / "claims.c").write_text(headers + CLAIMS)
    command = ["cc", f"-I{include}", "claims.c", build / "libassay.so.0", "-lm"]
    compiled = subprocess.run(command, cwd=stored, capture_output=True, text=True, check=False)
    assert compiled.returncode == 0, compiled.stderr


def test_each_command_keeps_its_options(stored, assay):
    for command, *options in map(str.split, (stored / "flags.txt").read_text().splitlines()):
        offered = re.findall(r"^  (?:(-\w), )?(--[\w-]+)", assay(command, "--help").stdout, re.MULTILINE)
        assert set(options) <= {option for pair in offered for option in pair}, command


def test_a_suite_keeps_its_cases_and_their_names(stored, assay):
    run = assay("check", stored / "stored.suite")
    assert run.status == 0
    assert {result["case"] for result in run.results} >= set((stored / "stored.cases").read_text().splitlines())


def test_a_saved_failure_is_a_golden_file(stored, assay, misfit):
    assert assay("check", stored / "saved.safetensors").codes == ["pass", "pass"]
    assert misfit("wrong", options=[stored / "saved.safetensors"]).status == 1


def test_a_known_failure_is_still_known(stored, misfit):
    run = misfit("wrong", "add f32 a=7 b=7 fill=signed", options=["--known", stored / "stored.known"])
    assert run.codes == ["known_failure"] and "a stored reason" in run.results[0]["reason"]


@pytest.mark.parametrize(("run", "status"), [("failed", 1), ("qualified", 0)])
def test_results_give_their_reports_again(stored, assay, run, status):
    results = json.loads((stored / run / "results.json").read_text())["results"]
    assert assay("report", stored / run / "results.json").status == status
    junit = (stored / run / "junit.xml").read_text()
    assert junit.count("<failure ") == status and all(result["case"].split()[0] in junit for result in results)


def test_a_qualification_is_still_a_baseline_and_a_policy_still_holds(stored, qualify):
    baseline = ["--baseline", stored / "qualified/results.json"]
    assert qualify("", *baseline, policy=(stored / "stored.policy").read_text()).status == 0
    assert qualify("slow=0.1", *baseline).status == 4


def test_a_qualification_is_still_merged(stored, assay, tmp_path):
    shutil.copytree(stored / "qualified", tmp_path / "fleet/node01")
    run = assay("merge", tmp_path / "fleet")
    assert run.status == 0 and "assay: ACCEPTED" in run.stdout

"""The reports, made by `assay report` from hand-made results and by a real run."""

import html
import json
import os
import pty
import re
import resource
import signal
import subprocess
import xml.etree.ElementTree as ET
from html.parser import HTMLParser
from pathlib import Path

import pytest

SCHEMA = Path(__file__).resolve().parents[2] / "shared/junit-10.xsd"
DEVICES = [
    {"device": "cpu", "name": "Some CPU", "host": True},
    {"device": "cuda", "name": "Some GPU"},
    {"device": "emu32", "name": "Wave 32", "emulated": True},
]
ATTRIBUTES = {"lang", "charset", "name", "content", "class", "rowspan"}
ATTRIBUTES |= {"viewbox", "role", "aria-label", "d", "x", "y", "cx", "cy", "r"}
HOSTILE = "<script>x</script> &amp; ]]> \"' | [link](http://a.b) *b* _i_ ``` \\| \x1b[2J\x07\x9b\uffff é\n# end\n```\n"


def result(case="neg f32 x=1", status="pass", **fields):
    usual = {"suite": "suites/a.suite", "line": 1, "source": case, "family": "unary", "device": "cpu"}
    return {"case": case, **usual, "backend": "simd", "status": status, "reason": "", "bound_used": 0, **fields}


def wrong(case="neg f32 x=1", group="neg: sign", **fields):
    failure = {"check": "values", "group": group, "repro": f"assay check -e '{case}'"}
    return result(case, "fail", **{"code": "wrong", "reason": "1 of 1 elements wrong", "failure": failure, **fields})


def skip(reason, case="neg f32 x=1", **fields):
    return result(case, "skip", **{"code": "unsupported", "reason": reason, **fields})


def timed(device, backend, time_us, **fields):
    figures = {"noise": 0.02, "ops_per_s": 1e6 / time_us, "gbps": 12.5, "gflops": 3.25, "efficiency": 0.5}
    figures |= {"time_us": time_us, "reference_us": 9000, **fields}
    return result("neg f32 x=64 fill=signed timed", device=device, backend=backend, **figures)


def check_junit(path):
    """Parses the file, and holds it to its own counts and to the schema."""
    root = ET.parse(path).getroot()
    assert root.tag == "testsuites"
    for suite in [root, *root]:
        for attribute, tag in [("tests", "testcase"), ("failures", "failure"), ("errors", "error")]:
            assert int(suite.get(attribute)) == len(list(suite.iter(tag)))
        assert re.fullmatch(r"\d+\.\d{3}", suite.get("time"))
    assert all(int(suite.get("skipped")) == len(list(suite.iter("skipped"))) for suite in root)
    bare_names = [re.sub(r"[^a-z0-9]", "", case.get("name").lower()) for case in root.iter("testcase")]
    assert len(set(bare_names)) == len(bare_names)
    if SCHEMA.exists():
        subprocess.run(["xmllint", "--noout", "--schema", SCHEMA, path], check=True, capture_output=True)
    return root


def write_results(folder, results, **header):
    usual = {"format": 1, "results": results, "complete": True, "environment": {"seed": 77, "devices": DEVICES}}
    (folder / "results.json").write_text(json.dumps(usual | header))


@pytest.fixture
def command(build, tmp_path):
    return [build / "assay", "report", tmp_path]


@pytest.fixture
def report(command, tmp_path):
    def make(results, **header):
        write_results(tmp_path, results, **header)
        run = subprocess.run(command, capture_output=True, encoding="utf-8")
        run.junit = check_junit(tmp_path / "junit.xml")
        run.cases = list(run.junit.iter("testcase"))
        run.markdown = (tmp_path / "report.md").read_text("utf-8")
        run.html = (tmp_path / "report.html").read_text("utf-8")
        run.rows = [line[2:-2].split(" | ") for line in run.markdown.splitlines() if line.startswith("| ")]
        red = run.junit.get("failures") != "0" or run.junit.get("errors") != "0"
        assert red == (run.returncode != 0)
        return run

    return make


@pytest.mark.parametrize(
    ("results", "header", "status", "words", "counts"),
    [
        ([result(), skip("no f16")], {}, 0, "PASSED", (1, 0, 1)),
        ([wrong(), result(status="error", code="hang")], {}, 1, "1 case hung", (0, 2, 0)),
        ([wrong()], {"complete": False}, 1, "incomplete", (0, 1, 0)),
        ([result()], {"complete": False, "problem": "interrupted by SIGTERM"}, 3, "SIGTERM", (1, 0, 0)),
        ([], {}, 3, "Nothing ran", (0, 0, 0)),
        ([skip("no f16")], {}, 3, "every case was skipped", (0, 0, 1)),
        ([result(), wrong(code="slow")], {}, 4, "TOO SLOW", (1, 1, 0)),
    ],
)
def test_every_report_gives_the_verdict(report, results, header, status, words, counts):
    run = report(results, **header)
    assert run.returncode == status
    assert run.stdout.splitlines()[-1] == "{} passed, {} failed, {} skipped".format(*counts)
    assert all(words in text and "Seed 77" in text for text in [run.stdout, run.markdown, run.html])
    assert status != 3 or words in run.junit.find(".//error").get("message")


def test_a_testcase_is_a_line_or_a_golden_file_on_a_backend(report):
    golden = [result(suite=f"golden/{name}.safetensors", line=0, source=None) for name in "ab"]
    mixed = [result(line=2, source="mixed"), skip("no f16", line=2, source="mixed")]
    skipped = [skip(reason, line=3, source="skipped") for reason in ["no f16", "no f16", "no strides"]]
    run = report([*skipped, *golden, *mixed, result(backend="other")])
    assert {suite.get("name"): suite.get("tests") for suite in run.junit} == {
        "a.suite on cpu/simd": "2",
        "golden on cpu/simd": "2",
        "a.suite on cpu/other": "1",
    }
    assert run.cases[0].find("skipped") is None and "no f16" in run.cases[0].findtext("system-out")
    assert "2 cases skipped, unsupported: no f16\n1 case skipped" in run.cases[1].findtext("skipped")
    assert ["cpu/simd", "3", "unsupported: no f16", "neg"] in run.rows


@pytest.mark.parametrize("reason", ["driver bug", "known failure: driver bug"])
def test_the_kind_of_a_skip_is_named_once(report, reason):
    assert ["cpu/simd", "1", "known failure: driver bug", "neg"] in report([skip(reason, code="known_failure")]).rows


def test_names_are_unique_and_outlive_moved_lines_and_checkouts(report):
    sources = ["add f32 a={1..17}", "add f32 a={11..7}", "add f32 a=${k}", "add f32 a=${k}", "é" * 300, "é" * 301]

    def names(suite, lines):
        run = report([result(suite=suite, line=line, source=source) for line, source in lines])
        return sorted((case.get("classname"), case.get("name")) for case in run.cases)

    before = names("/one/a.suite", enumerate(sources, 1))
    assert len(before) == len(sources)
    assert names("/two/a.suite", enumerate(reversed(sources), 40)) == before
    assert len(report([result(suite="one/a.suite"), result(suite="two/a.suite")]).cases) == 2


def test_failures_with_one_cause_read_as_one(report):
    results = [wrong(f"neg f32 x={extent}", source="many") for extent in range(5000)]
    results[0]["failure"] |= {"cause": "the sign is lost", "smallest": "assay check -e 'neg f32 x=scalar'"}
    run = report([*results, wrong("abs f32 x=1", group="abs", line=2)])
    first, second = re.findall(r"^FAIL  .*?\n\n", run.stdout, re.DOTALL | re.MULTILINE)
    assert first.startswith(
        "FAIL  cpu/simd  neg f32 x=0\n      1 of 1 elements wrong\n      severity:   wrong\n"
        "      looks like: the sign is"
    )
    assert "4999 more" in first and first.endswith("      smallest:   assay check -e 'neg f32 x=scalar'\n\n")
    assert second.endswith("      repro:      assay check -e 'abs f32 x=1'\n\n")
    body = run.cases[0].findtext("failure")
    assert "assay check -e 'neg f32 x=9'" in body and "4990 more" in body


def test_what_is_left_out_is_counted(report):
    failures = [wrong(group=f"cause {i}") for i in range(100)]
    run = report([*failures, *(skip(f"reason {i}") for i in range(2000)), result(status="error", code="crash")])
    assert len(run.stdout.splitlines()) < 250
    assert f"{100 - run.stdout.count('FAIL  ')} cases failed in yet other ways" in run.stdout
    assert sum(int(row[1]) for row in run.rows if row[-1] == "neg") == 2000
    assert run.cases[0].findtext("error").startswith("CRASH")


def test_the_peak_memory_is_shown_and_a_proven_bound_is_not_the_closest(report):
    run = report([result(bound_used=0.2, peak_bytes=3072), result("fused f32", bound_used=1, family="fusion")])
    assert ["cpu/simd", "2", "0", "0", "3.0 KiB", "20.0%"] in [row[:6] for row in run.rows]


def test_contracts_and_the_closest_pass_are_shown(report):
    contract = {"input_bits": 11, "nondeterministic": True}
    run = report([result(bound_used=0.2), result("exp f16 x=2", bound_used=0.75, contract=contract), result()])
    assert ["cpu/simd", "3", "0", "0", "-", "75.0%", "exp f16 x=2"] in run.rows
    assert ["cpu/simd", "1", "keeps 11 bits of each input, not deterministic", "exp f16"] in run.rows
    assert any("not deterministic" in item.get("name") for item in run.junit.iter("property"))


def test_timing_compares_backends_and_devices(report):
    results = [timed("cpu", "simd", 400), timed("cpu", "openblas", 200), timed("cuda", "hip", 8, above_ceiling=True)]
    results.append(timed("cuda", "broken", 1, status="fail", code="wrong"))
    run = report(results, ceilings=[{"device": "cuda", "copy_gbps": 2900, "gflops": {"f32": 60000}}])
    figures = ["400 us", "2.0%", "2500", "12.5", "3.25", "0.500", "9.00 ms", "2.00x"]
    assert ["neg f32 x=64", "cpu/simd", *figures] in run.rows
    assert ["neg f32 x=64", "cpu/openblas", "200 us", "cuda/hip", "! 8.00 us", "25.0x", "GPU"] in run.rows
    assert "### unary" in run.markdown and "copy 2900 GB/s, f32 60000 GFLOP/s" in run.markdown
    assert "12.5 GB/s" in run.cases[0].findtext("system-out")
    assert max(map(len, run.stdout.split("Reports in")[0].splitlines())) <= 120


def test_our_best_backend_stands_beside_its_peers(report):
    backends = [
        {"name": "hip"},
        {"name": "cuda"},
        {"name": "nvidia", "vendor": True},
        {"name": "torch", "plugin": True},
    ]
    devices = [DEVICES[1] | {"backends": backends}, DEVICES[0]]
    times = {"a": {"hip": 20, "cuda": 10, "nvidia": 8, "torch": 40}, "b": {"hip": 10, "torch": 50}, "c": {"hip": 5}}
    results = [timed("cuda", name, us) | {"case": case} for case in times for name, us in times[case].items()]
    run = report(results, environment={"devices": devices}, ceilings=[{"device": "cuda", "copy_gbps": 25}])
    assert run.rows[-5:] == [
        ["case", "our best", "time", "nvidia", "torch", "vs best peer", "of copy"],
        ["a", "cuda", "10.0 us", "8.00 us", "40.0 us", "0.800x", "0.500"],
        ["b", "hip", "10.0 us", "", "50.0 us", "5.00x", "0.500"],
        ["c", "hip", "5.00 us", "", "", "", "0.500"],
        ["geometric mean of the ratios", "", "", "0.800x", "4.47x", "2.00x", ""],
    ]
    assert "assay against its peers on cuda" in run.stdout


def test_a_bench_leads_with_the_mean_against_the_best_peer_and_the_slowest_cases(report):
    devices = [DEVICES[1] | {"backends": [{"name": "hip"}, {"name": "nvidia", "vendor": True}]}]
    # Each has its family, our time and the peer's, our GB/s and our efficiency. The copy has 1,000 GB/s.
    cases = {
        "short": ("unary", 20, 5, 100, 0.1),
        "ahead": ("unary", 200, 3200, 900, 0.9),
        "small": ("unary", 200, 200, 499, 0.499),
        "computing": ("product", 400, 200, 500, 0.7),
        "unrivalled": ("product", 200, None, 500, 0.5),
    }
    results = [
        timed("cuda", backend, us, gbps=gbps, efficiency=efficiency) | {"case": case, "family": family}
        for case, (family, ours, theirs, gbps, efficiency) in cases.items()
        for backend, us in (("hip", ours), ("nvidia", theirs))
        if us
    ]
    header = {"environment": {"devices": devices}, "ceilings": [{"device": "cuda", "copy_gbps": 1000}]}
    run = report(results, **header)
    for text in run.stdout, run.markdown, run.html:
        lead = text[: text.index("Some GPU")]
        assert "has 1.19x the speed of the best peer, as the geometric mean of 4 cases" in lead
        assert "Of 3 cases of over 20 us, 1 is under 0.8 of the best peer" in lead
        assert "Of 2 cases that memory bounds, of 100 MB or more, 1 is under 0.8 of the copy" in lead
    assert run.rows[1:3] == [["unary", "3", "1.59x", "0.250x"], ["product", "1", "0.500x", "0.500x"]]
    assert run.rows[4] == ["computing", "hip", "400 us", "nvidia", "200 us", "0.500x", "0.500"]
    assert [row[0] for row in run.rows[5:10]] == ["small", "ahead", "case", "unrivalled", "ahead"]
    assert "Speed on" not in report(results[:2], **header).stdout


def test_an_emulator_has_no_speed(report):
    run = report([timed("emu32", "hip", 400)], ceilings=[{"device": "emu32", "copy_gbps": 5}])
    for text in [run.stdout, run.markdown, run.html, ET.tostring(run.junit, "unicode")]:
        assert "emulator" in text and "GB/s" not in text


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_hostile_text_stays_text(report):
    names = dict.fromkeys(["case", "suite", "source", "family", "device", "backend", "reason"], HOSTILE)
    failure = dict.fromkeys(["check", "cluster", "cause", "group", "repro", "smallest", "saved", "output"], HOSTILE)
    results = [wrong(failure=failure) | names, skip("") | names, timed("", "", 5, bound_used=0.5) | names]
    device = {"device": HOSTILE, "name": HOSTILE, "backends": [{"name": HOSTILE, "version": HOSTILE}]}
    run = report(results, problem=HOSTILE, environment={"seed": 1, "version": HOSTILE, "devices": [device]})
    visible = HOSTILE.split(" \x1b")[0]
    for text in [run.stdout, run.markdown, run.html]:
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\uffff]", text) and "é" in text
    assert visible in run.junit.findtext(".//failure") and visible in run.cases[-1].get("name")

    page = Page(run.html)
    assert visible in page.text and page.attributes <= ATTRIBUTES
    assert not page.tags & {"script", "link", "img", "a"}

    prose, fenced = re.subn(r"^(````+)\n.*?^\1\n", "", run.markdown, flags=re.DOTALL | re.MULTILINE)
    assert fenced == 1 and "\n# end" not in prose
    unescaped = re.sub(r"\\.", "", prose)
    assert not re.search(r"[<>`*_]|\[link|://", unescaped)
    for table in re.findall(r"(?:^\|.*\n)+", unescaped, re.MULTILINE):
        assert len({line.count("|") for line in table.splitlines()}) == 1
    assert visible in html.unescape(re.sub(r"\\(.)", r"\1", prose))


@pytest.mark.parametrize(("text", "cause"), [('{"format": 9}', "later assay"), ('{"results": [', "ends too early")])
def test_a_file_that_cannot_be_read_is_bad_input(command, tmp_path, text, cause):
    (tmp_path / "results.json").write_text(text)
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 2 and cause in run.stderr and "results.json" in run.stderr
    assert os.listdir(tmp_path) == ["results.json"]


def test_a_full_disk_leaves_no_half_report(command, tmp_path):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    write_results(tmp_path, [result(line=line) for line in range(1, 200)])
    run = subprocess.run(command, capture_output=True, text=True, preexec_fn=fill_disk)
    assert run.returncode == 3 and "junit.xml: File too large" in run.stderr
    assert sorted(os.listdir(tmp_path)) == ["results.json", "summary.json"]


def test_memory_does_not_follow_the_number_of_cases(command, tmp_path):
    def limit_heap():
        resource.setrlimit(resource.RLIMIT_DATA, (8 << 20, 8 << 20))

    count = 100_000
    write_results(tmp_path, [result(f"neg f32 x={i}", source="all", bound_used=i / count) for i in range(count)])
    run = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_heap)
    assert run.stdout.endswith(f"{count} passed, 0 failed, 0 skipped\n"), run.stderr


def test_a_failing_line_for_each_case_costs_under_a_kilobyte(command, tmp_path):
    def limit_heap():
        resource.setrlimit(resource.RLIMIT_DATA, (count * 1000, count * 1000))

    count = 50_000
    write_results(tmp_path, [wrong(f"neg f32 x={i}", line=i + 1, reason="wrong " * 15) for i in range(count)])
    run = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_heap)
    assert run.stdout.endswith(f"0 passed, {count} failed, 0 skipped\n"), run.stderr
    failures = list(ET.parse(tmp_path / "junit.xml").iter("failure"))
    assert len(failures) == count and "repro" in failures[0].text and "results.json" in failures[-1].text


def test_the_reports_of_a_real_run_can_be_rebuilt(assay, build):
    run = assay("check", "--device", "cpu", "--jobs", "1", "-e", "neg f32 x={1..3} fill=signed")
    assert run.status == 0 and "\r" not in run.stdout + run.stderr
    assert len(list(check_junit(run.out / "junit.xml").iter("testcase"))) == 1
    lines = (run.out / "results.json").read_text().splitlines()
    assert [json.loads(line.rstrip(",")) for line in lines if line.startswith('{"case"')] == run.results
    files = {path: path.read_bytes() for path in run.out.iterdir()}
    assert sorted(path.name for path in files) == [
        "junit.xml",
        "report.html",
        "report.md",
        "results.json",
        "summary.json",
    ]
    (run.out / "junit.xml").unlink()
    subprocess.run([build / "assay", "report", run.out], check=True, capture_output=True)
    assert {path: path.read_bytes() for path in run.out.iterdir()} == files


def test_a_terminal_gets_a_bar(build, tmp_path):
    screen, terminal = pty.openpty()
    command = [build / "assay", "check", "--device", "cpu", "--out", tmp_path, "-e", "neg f32 x=1 fill=signed"]
    subprocess.run(command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(terminal)
    os.close(screen)
    assert re.search(r"\r\x1b\[K\[ +\] 0 of 1 results", shown)

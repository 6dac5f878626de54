"""The bounds tell right sums from wrong ones, contracts widen them as declared, and failures name their cause."""

import pytest


@pytest.fixture
def sums(assay, build):
    def check(behaviour, line):
        return assay("check", "--plugin", build / "tests/sums.so", "-e", line, env={"SUMS": behaviour})

    return check


def test_a_plain_matmul_passes_and_uses_some_of_its_bound(sums):
    run = sums("right", "matmul f32 a=33x300 b=300x65")
    assert run.status == 0
    assert 0.01 < run.results[0]["bound_used"] < 0.6


def test_missing_terms_are_counted_and_the_case_is_shrunk(sums):
    run = sums("whole blocks", "matmul f32 a=129x67 b=67x129 fill=integers")
    failure = run.results[0]["failure"]
    assert failure["cause"] == "the last 3 terms of each wrong sum are missing"
    assert failure["smallest"].endswith("'matmul f32 a=1x5 b=5x1 fill=integers seed=1'")


@pytest.mark.parametrize("k", [16, 4096])
def test_narrow_inputs_fail_unless_they_are_declared(sums, k):
    line = f"matmul f32 a=16x{k} b={k}x16 fill=signed"
    assert sums("narrow", line).results[0]["failure"]["cause"] in [f"about {n} bits of precision" for n in (10, 11)]
    assert sums("narrow declared", line).status == 0


def test_declared_narrow_inputs_do_not_excuse_a_lost_term(sums):
    assert sums("narrow declared whole blocks", "matmul f32 a=16x4097 b=4097x16 fill=integers").status == 1


def test_a_varying_order_fails_unless_it_is_declared(sums):
    line = "matmul f32 a=16x100 b=100x16 fill=signed"
    assert sums("varies", line).results[0]["failure"]["check"] == "repeat"
    assert sums("varies declared", line).status == 0


def test_a_bound_that_zeros_would_pass_judges_nothing(sums):
    run = sums("coarse declared", "matmul f32 a=16x100 b=100x16 fill=signed")
    assert (run.status, run.codes) == (3, ["not_judged"])


def test_checksums_find_one_wrong_element_of_a_very_large_matmul(sums):
    line = "matmul f32 a=8192x1024 b=1024x2048 fill=integers"
    run = sums("one element", line)
    assert run.results[0]["reason"].startswith("at least 1 of 16777216 elements wrong; worst out[4096,682]")


def test_a_very_large_matmul_says_how_it_was_judged(assay):
    run = assay("check", "-e", "matmul f32 a=2x1500x2000 b=2000x1700:t fill=integers")
    assert run.status == 0
    assert run.results[0]["reason"] == "judged on sampled tiles and by checksums over every element"

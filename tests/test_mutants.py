"""The mutation operators of `make mutants`, its shuffle and its scoring."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parent / "mutants"))

import backends
import scoring
from mutations import mutants_of, shuffled
from scoring import Outcome, Status


def changed(source, kind):
    return {mutant.apply(source) for mutant in mutants_of("a.c", source) if mutant.kind == kind}


def mutants_of_backend(backend):
    return [mutant for path in backend.sources() for mutant in mutants_of(path, (backends.ROOT / path).read_text())]


@pytest.mark.parametrize(
    ("kind", "source", "expected"),
    [
        ("comparison", "pack<Bits> p = a->n < b;", {"pack<Bits> p = a->n <= b;"}),
        ("constant", "f32 x2 = 0x7fU;", {"f32 x2 = 0x80U;", "f32 x2 = 0x7eU;"}),
        ("constant", "x = 0x1.8p-23F;", {"x = 0x1.8p-24F;", "x = 0x1.8p-22F;"}),
        ("index", "char *p = x[i * stride[k]];", {"char *p = x[i + stride[k]];", "char *p = x[i];"}),
        ("cast", "int64_t n = (double)m;", {"int32_t n = (double)m;", "int64_t n = (float)m;"}),
        ("barrier", "__syncthreads();", {"(void)0;"}),
        ("bound", "if (i < f(n, m)) x = y;", {"if (true) x = y;"}),
        ("bound", "if (i >= n)\n return;", {"if (false)\n return;"}),
        ("bound", "n = smaller(f(a, b), c);", {"n = (f(a, b));", "n = (c);"}),
    ],
)
def test_each_kind_makes_its_changes(kind, source, expected):
    assert changed(source, kind) == expected


def test_comments_strings_and_directives_are_left_alone():
    assert mutants_of("a.c", '// a < 1\n#define N \\\n  (2 + 3)\nputs("4 * 5");\n') == []


def test_of_two_branches_only_the_one_that_the_host_compiles_is_changed():
    source = "#if __CUDA_ARCH__ >= 900\nx = a + b;\n#else\nx = c + d;\n#endif\n"
    assert changed(source, "index") == {source.replace("c + d", "c - d")}


def test_names_survive_edits_to_other_lines_and_tell_equal_lines_apart():
    source = "x = a + b;\nx = a + b;\n"
    before = {mutant.name for mutant in mutants_of("a.c", source)}
    after = {mutant.name for mutant in mutants_of("a.c", "y = c * d;\n" + source)}
    assert len(before) == 2
    assert before < after


def test_the_shuffle_depends_only_on_the_seed_and_the_names():
    mutants = mutants_of_backend(backends.BACKENDS[0])
    order = shuffled(mutants, 1)
    assert shuffled(mutants[::-1], 1) == order
    assert shuffled(mutants, 2) != order


def test_every_op_and_source_that_the_table_names_exists():
    every_op = backends.ops_of_source("")
    for source in backends.OPS_OF_SOURCE:
        assert (backends.ROOT / source).exists()
        assert backends.ops_of_source(source) <= every_op


def test_an_unexplained_survivor_is_a_hole_and_a_harmless_one_is_not_counted():
    caught, same, slower, hole, unexplained = mutants_of("a.c", "a + b + c + d + e + f")
    sample = {
        caught: Outcome(Status.CAUGHT),
        same: Outcome(Status.SAME_CODE),
        slower: Outcome(Status.SURVIVED),
        hole: Outcome(Status.SURVIVED),
        unexplained: Outcome(Status.OUT_OF_TIME),
    }
    verdicts = {slower.name: "only slower", hole.name: "hole", caught.name: "hole"}
    assert scoring.summary(sample, verdicts).endswith("caught 1 of 3 that change a result: 33.3%")


@pytest.mark.parametrize("ending", ["caught\tit is", "no effect\t"])
def test_an_explanation_needs_a_known_verdict_and_a_reason(ending):
    with pytest.raises(ValueError, match="needs a reason"):
        scoring.read_verdicts(f"0123abcd\ta.c\tx\t{ending}")


def test_the_committed_explanations_are_well_formed():
    assert scoring.read_verdicts(scoring.SURVIVORS.read_text())

"""record.py and the suites in suites/models. The recorder's tests need PyTorch in the `python3` on the PATH."""

import re
import subprocess
import textwrap

import pytest
from conftest import ROOT, require_pytorch

PRELUDE = """
import torch
import torch.nn.functional as F

aten = torch.ops.aten
torch.manual_seed(0)
x, y, square = torch.randn(4, 8), torch.randn(4, 8), torch.randn(8, 8)
half, row, index = x.bfloat16(), torch.randn(8), torch.tensor([3, 0, 1, 2])
q, k = torch.randn(1, 4, 5, 8), torch.randn(1, 2, 7, 8)
nothing, deep, flags, waves = torch.tensor([]), torch.randn([2] * 9), x > 0, torch.randn(4, dtype=torch.complex64)
leaf, sparse, scales = torch.randn(4, 8, requires_grad=True), x.to_sparse(), torch.rand(32, 1)
codes, bytes_ = torch.randn(32, 32).to(torch.float8_e4m3fn), torch.ones(32, 32, dtype=torch.int8)
experts, ends = torch.randn(2, 8, 8).bfloat16(), torch.tensor([1, 4], dtype=torch.int32)
shapes = torch.empty(1, 2, 7, 8, device="meta", dtype=torch.float16)
"""

# A statement, and the lines that stand for it.
CALLS = {
    "torch.cat([nothing, q], -2)": ["cast f32 x=1x4x5x8 to=f32"],
    "torch.cat([x, half, y], 1)": [
        "cast f32 x=4x8 out=:strides(24,1) to=f32",
        "cast bf16 x=4x8 out=:strides(24,1) to=f32",
    ],
    "half.add_(x)": ["cast bf16 x=4x8 to=f32", "add f32 a=4x8 b=4x8", "cast f32 x=4x8 to=bf16"],
    "x.mul_(2)": ["mul f32 a=4x8 b=scalar out=:alias(a)"],
    "x[:, 1::3].exp()": ["exp f32 x=4x3:strides(8,3):offset1"],
    "x**3": ["pow f32 a=4x8 b=scalar:values(3)"],
    "flags.sum()": ["cast bool x=4x8 to=i64", "sum i64 x=4x8"],
    "F.linear(x, square, row)": ["matmul f32 a=4x8 b=8x8:t", "add f32 a=4x8 b=8"],
    "with torch.inference_mode(): F.linear(y[:2], square)": ["matmul f32 a=2x8 b=8x8:t"],
    "F.batch_norm(x, None, None, row, training=True, eps=0.5)": [
        "mean f32 x=4x8 axes=(0)",
        "fused f32 a=4x8 b=8 expr=square(a-b)",
        "fused f32 a=4x8 b=8 c=8 d=8 expr=(a-b)/sqrt(abs(c)+0.5)*d",
    ],
    "torch.compile(lambda x: x.erf(), fullgraph=True)(x)": ["erf f32 x=4x8"],
    "F.pad(x, (1, -2))": ["pad f32 x=4x6:strides(8,1) before=(0,1) after=(0,0)"],
    "y.index_add_(0, index, x)": ["scatter_add f32 x=4x8 index=4 updates=4x8 out=:alias(x)"],
    "x.topk(3)": ["topk f32 x=4x8 k=3 axis=-1"],
    "F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)": [
        "attention f32 q=1x4x5x8 k=1x2x7x8 v=1x2x7x8 causal=1 align=start"
    ],
    "aten._scaled_dot_product_efficient_attention(shapes, shapes, shapes, shapes[..., :7], False)": [
        "attention f16 q=1x2x7x8 k=1x2x7x8 v=1x2x7x8 mask=1x2x7x7:f16:strides(112,56,8,1) out=:strides(112,8,16,1)"
    ],
    "torch._int_mm(bytes_, bytes_.T)": ["scaled_matmul i8 a=32x32 b=32x32:i8:t out=:i32"],
    "torch._scaled_mm(codes, codes.T, scales, scales.T, out_dtype=torch.bfloat16)": [
        "scaled_matmul e4m3 a=32x32 b=32x32:e4m3:t a_scale=32x1:f32 b_scale=1x32:f32 out=:bf16"
    ],
    "torch._grouped_mm(half, experts.mT, ends)": ["grouped_matmul bf16 a=4x8 b=2x8x8:t starts=3"],
}


@pytest.fixture
def record(build, tmp_path):
    """Records a run() with the given body, and leaves the suite in `model.suite`."""
    require_pytorch()

    def run(body, *options):
        model = tmp_path / "model.py"
        model.write_text(PRELUDE + "def run():\n" + textwrap.indent(textwrap.dedent(body), "    "))
        command = ["python3", build / "plugins/python/record.py", model, *options]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
        (tmp_path / "model.suite").write_text(done.stdout)
        return done

    return run


def lines_of(done):
    assert done.returncode == 0, done.stderr
    return re.findall(r"^(\w.*) fill=signed timed", done.stdout, re.MULTILINE)


@pytest.mark.parametrize("suite", sorted((ROOT / "suites/models").glob("*.suite")), ids=lambda path: path.stem)
def test_the_model_suites_are_valid(assay, suite):
    run = assay("list", "cases", "--device", "cpu", suite)
    assert run.status == 0, run.stderr
    assert len(run.stdout.splitlines()) >= len(re.findall(r"^(?!let )\w", suite.read_text(), re.MULTILINE))


def test_the_seed_draws_a_part_of_the_suite_models_anew(assay):
    first, second = (
        assay("list", "cases", "--device", "cuda", "models", "--seed", seed).stdout.splitlines() for seed in (1, 2)
    )
    assert len(first) == len(second) > 100 and all(line.endswith("timed") for line in first)
    assert 25 <= len(set(first) - set(second)) <= 30


def test_each_call_becomes_the_lines_that_compute_it(record, assay, tmp_path):
    done = record("\n".join(CALLS))
    assert lines_of(done) == list(dict.fromkeys(line for lines in CALLS.values() for line in lines))
    assert f"leaves out 0 of the {len(CALLS)} calls" in done.stdout
    assert assay("check", "--untimed", tmp_path / "model.suite").status == 0


def test_what_no_line_stands_for_is_left_out_and_counted(record):
    done = record("""
        x.T.unsqueeze(0)[0, 1:].detach(), torch.empty(3), x.view(8, 4).t_()
        x.neg(), x.neg()
        deep.neg(), waves.neg(), sparse.neg()
        flags + flags, x.topk(2, largest=False), x.sort(), F.nll_loss(x, index), x[0, 0].item()
    """)
    assert lines_of(done) == ["neg f32 x=4x8"]
    assert "leaves out 8 of the 10 calls that compute, or 80.0%" in done.stdout
    assert "Not recorded: neg (3), add (1), topk (1), sort (1), nll_loss_forward (1), _local_scalar" in done.stdout


def test_a_backward_pass_is_recorded(record, assay, tmp_path):
    done = record("""
        hidden = F.layer_norm(F.embedding(index, leaf), [8], row, row, 0.25)[None, None]
        hidden = F.silu(F.scaled_dot_product_attention(hidden, hidden, hidden))[0, 0].softmax(0)
        F.cross_entropy(hidden, index, ignore_index=1).backward()
    """)
    lines = lines_of(done)
    assert {
        "cross_entropy f32 x=4x8 labels=4 ignore=1",
        "cross_entropy_backward f32 x=4x8 labels=4 ignore=1",
        "softmax_backward f32 x=4x8 out=4x8 grad=4x8 axis=0",
        "attention_backward f32 q=1x1x4x8 k=1x1x4x8 v=1x1x4x8 out=1x1x4x8 grad=1x1x4x8",
        "layernorm_backward f32 x=4x8 weight=8 bias=8 grad=4x8 eps=0.25",
        "scatter_add f32 x=4x8 index=4 updates=4x8 out=:alias(x)",
    } <= set(lines)
    assert "leaves out 0 of" in done.stdout
    assert assay("check", "--untimed", tmp_path / "model.suite").status == 0


def test_golden_files_hold_the_inputs_from_before_a_call_in_place(record, assay, tmp_path):
    body = "x.exp_(), (leaf * 2).numpy(), F.pad(x, (1, -2, 0, 3), value=2), x.repeat(2, 1, 3), x.topk(3), deep.neg()"
    assert len(lines_of(record(body, "--golden", tmp_path / "golden"))) == 5
    assert sorted(path.stem[4:] for path in (tmp_path / "golden").iterdir()) == ["cast", "exp", "pad", "topk"]
    run = assay("check", "--backend", "reference", tmp_path / "golden")
    assert run.codes == ["pass"] * 4


def test_a_model_with_nothing_to_record_is_refused(record):
    done = record("x.sort()")
    assert (done.returncode, done.stdout) == (2, "")
    assert "calls no op that assay has, only sort" in done.stderr

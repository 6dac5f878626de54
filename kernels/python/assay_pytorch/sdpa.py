"""The attention ops, by scaled_dot_product_attention. ASSAY_ATTENTION names its kernel, or else PyTorch chooses."""

# mypy: disable-error-code="import-not-found"
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
import torch.nn.functional as functional
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from .training import Gradients, gradients

KERNELS = {
    "": None,
    "flash": SDPBackend.FLASH_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}
LARGEST_MASK = 1 << 28

Window = tuple[int, ...]


@contextmanager
def chosen_kernel() -> Iterator[None]:
    kernel = KERNELS[os.environ.get("ASSAY_ATTENTION", "")]
    try:
        with sdpa_kernel(kernel) if kernel else nullcontext():
            yield
    except RuntimeError as error:
        if "No available kernel" not in str(error) and "No viable backend" not in str(error):
            raise
        raise NotImplementedError("the chosen kernel of PyTorch does not take the call") from None


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, causal: bool = False) -> Tensor:
    if 0 in (*q.shape, *v.shape):
        raise NotImplementedError("PyTorch's attention takes no empty operand")
    with chosen_kernel():
        return functional.scaled_dot_product_attention(
            q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=q.shape[1] != k.shape[1]
        )


def require_small_mask(entries: int) -> None:
    if entries > LARGEST_MASK:
        raise NotImplementedError("PyTorch needs a mask for the call, and that would have more than 2^28 entries")


def visible_keys(positions: Tensor, keys: int, causal: bool, window: Window) -> Tensor:
    """A row for the position of each query."""
    key, query = torch.arange(keys, device=positions.device), positions[:, None]
    left, right = window[0], 0 if causal else window[1]
    seen = torch.ones(len(positions), keys, dtype=torch.bool, device=positions.device)
    seen = seen & (key >= query - left) if left >= 0 else seen
    return seen & (key - right <= query) if right >= 0 else seen


def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, causal: bool, align: str, window: Window
) -> Tensor:
    queries, keys = q.shape[2], k.shape[2]
    shift = keys - queries if align == "end" else 0
    if mask is None and window == (-1, -1) and (shift == 0 or not causal):
        return attend(q, k, v, None, scale, causal)
    require_small_mask(queries * keys)
    seen = visible_keys(torch.arange(queries, device=q.device) + shift, keys, causal, window)
    mask = seen if mask is None else mask & seen if mask.dtype == torch.bool else mask.where(seen, -torch.inf)
    return attend(q, k, v, mask, scale)


def fused_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, grad: Tensor, scale: float, causal: bool
) -> Gradients | None:
    """The backward kernel that autograd would call, on the saved out and lse. None unless it is one of these two."""
    leaves = [each.detach().requires_grad_() for each in (q, k, v)]
    with chosen_kernel(), torch.enable_grad():
        kernel = torch._fused_sdp_choice(*leaves, is_causal=causal, scale=scale, enable_gqa=q.shape[1] != k.shape[1])
    no_seeds = (torch.empty((), dtype=torch.int64, device=q.device),) * 2
    rest = (None, None, q.shape[2], k.shape[2], 0.0, causal)  # no table of sequences, and no dropout
    if kernel == SDPBackend.CUDNN_ATTENTION.value:
        backward = torch.ops.aten._scaled_dot_product_cudnn_attention_backward
        return list(backward(grad, q, k, v, out, lse[..., None], *no_seeds, None, *rest, scale=scale))
    if kernel == SDPBackend.FLASH_ATTENTION.value:
        backward = torch.ops.aten._scaled_dot_product_flash_attention_backward
        return list(backward(grad, q, k, v, out, lse, *rest, *no_seeds, scale=scale))
    return None


def attention_backward(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, out: Tensor, lse: Tensor, grad: Tensor,
    scale: float, causal: bool, align: str, window: Window,
) -> Gradients:  # fmt: skip
    """Autograd runs the forward pass again, which a timing would count. So a model's usual call goes around it."""
    is_plain = mask is None and window == (-1, -1) and q.shape[2] == k.shape[2] and 0 not in (*q.shape, *v.shape)
    lies_as_saved = out.stride() == q.stride() == grad.stride() and lse.is_contiguous() and q.shape[3] % 8 == 0
    is_aligned = out.data_ptr() % 16 == lse.data_ptr() % 16 == 0
    is_usual = q.is_cuda and torch.version.cuda and is_plain and lies_as_saved and is_aligned
    found = fused_backward(q, k, v, out, lse, grad, scale, causal) if is_usual else None
    return found or gradients(lambda q, k, v: attention(q, k, v, mask, scale, causal, align, window), grad, q, k, v)


def paged_attention(
    q: Tensor, k: Tensor, v: Tensor, pages: Tensor, lengths: Tensor, starts: Tensor,
    scale: float, causal: bool, window: Window,
) -> Tensor:  # fmt: skip
    """The pages are gathered. In decoding each token is a batch, and otherwise a mask keeps the sequences apart."""
    sequences, capacity = len(pages), pages.shape[1] * k.shape[1]
    is_decoding = len(q) <= sequences
    require_small_mask(len(q) * capacity * (1 if is_decoding else sequences))
    token, slot, sequence = (torch.arange(count, device=q.device) for count in (len(q), capacity, sequences))
    owner = (token[:, None] >= starts[1:]).sum(1)
    seen = visible_keys(lengths[owner] - (starts[owner + 1] - token), capacity, causal, window)
    wanted = owner if is_decoding else sequence
    is_used = slot < lengths[wanted, None]

    def gathered(cache: Tensor) -> Tensor:
        """What lies past a sequence's length may be NaN, which no mask hides."""
        slots = cache[pages[wanted].long().clamp(0, len(cache) - 1)].flatten(1, 2)
        slots.masked_fill_(~is_used[..., None, None], 0)
        return (slots if is_decoding else slots.flatten(0, 1)[None]).transpose(1, 2)

    if is_decoding:
        return attend(q[:, :, None], gathered(k), gathered(v), (is_used & seen)[:, None, None], scale)[:, :, 0]
    mask = (owner[:, None] == sequence)[..., None] & is_used & seen[:, None]
    return attend(q.transpose(0, 1)[None], gathered(k), gathered(v), mask.flatten(1), scale)[0].transpose(0, 1)

"""For record.py: one transformer block of GPT-2's size, with random weights, on a full context in f32 and bf16."""

# mypy: disable-error-code="import-not-found, misc"
import torch
from torch import Tensor, nn

POSITIONS, WIDTH, HEADS = 1024, 768, 12


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.register_buffer("visible", torch.ones(POSITIONS, POSITIONS, dtype=torch.bool).tril())
        self.register_buffer("hidden_score", torch.tensor(float("-inf")))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.project(x).view(POSITIONS, 3, HEADS, -1).permute(1, 2, 0, 3)
        scores = torch.where(self.visible, q @ k.mT * q.shape[-1] ** -0.5, self.hidden_score)
        x = x + self.merge((scores.softmax(-1) @ v).transpose(0, 1).reshape(POSITIONS, WIDTH))
        return x + self.feed(x)


calls = [(Block().to(dtype), torch.randn(POSITIONS, WIDTH, dtype=dtype)) for dtype in (torch.float32, torch.bfloat16)]


def run() -> None:
    for block, x in calls:
        block(x)

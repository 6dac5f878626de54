"""For record.py: ResNet-18, with random weights, classifies one image."""

# mypy: disable-error-code="import-not-found, misc"
import torch
from torch import Tensor, nn


def convolution(inputs: int, outputs: int, window: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = convolution(inputs, outputs, 3, stride), convolution(outputs, outputs, 3, 1)
        self.shortcut = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


WIDTHS = (64, 64, 64, 128, 128, 256, 256, 512, 512)
stem = (convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))
model = nn.Sequential(*stem, *map(Block, WIDTHS, WIDTHS[1:]), *head).eval()
image = torch.randn(1, 3, 224, 224)


def run() -> None:
    model(image).argmax(1)

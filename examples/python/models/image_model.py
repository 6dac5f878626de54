"""For record.py: ResNet-50 or MobileNetV2 classifies a batch of 64 images, in 16 bits and with the channels last.

The variable MODEL is `resnet50` or `mobilenet-v2`. The tensors are fake, so nothing is computed.
"""

# mypy: disable-error-code="import-not-found, misc"
import os

import torch
from torch._subclasses import FakeTensorMode
from transformers import AutoModelForImageClassification, MobileNetV2Config, ResNetConfig

MODELS = {
    "resnet50": (ResNetConfig(num_labels=1000), torch.float16),
    "mobilenet-v2": (MobileNetV2Config(num_labels=1000, tf_padding=False), torch.bfloat16),
}
config, dtype = MODELS[os.environ.get("MODEL", "resnet50")]

# Unlike meta tensors, fake ones keep their layout through a convolution.
model = AutoModelForImageClassification.from_config(config).eval().to(dtype, memory_format=torch.channels_last)
with FakeTensorMode(allow_non_fake_inputs=True):
    images = torch.empty(64, 3, 224, 224, dtype=dtype, memory_format=torch.channels_last)


def run() -> None:
    model(images).logits.argmax(1)

"""Classifies an image with ResNet-18, from the weights of Hugging Face's timm/resnet18.a1_in1k.

It needs Pillow to read the image.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import gradfuse as gf
from gradfuse import nn

SIDE, CROP = 224, 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else []))

    def forward(self, x: gf.Tensor) -> gf.Tensor:
        change = self.bn2(self.conv2(gf.relu(self.bn1(self.conv1(x)))))
        return gf.relu(self.downsample(x) + change)


class ResNet18(nn.Module):
    """The attributes have the names of the published weights."""

    def __init__(self) -> None:
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(width // 2, 64), width), Block(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, images: gf.Tensor) -> gf.Tensor:
        x = gf.max_pool2d(gf.relu(self.bn1(self.conv1(images))), 3, stride=2, padding=1)
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = layer(x)
        logits: gf.Tensor = self.fc(x.mean((2, 3)))
        return logits


def read_image(path: Path) -> gf.Tensor:
    """The middle of the image, as a batch of one that is scaled as the training images were."""
    with Image.open(path) as file:
        image = file.convert("RGB")
    shortest = int(SIDE / CROP)
    width, height = (shortest * size // min(image.size) for size in image.size)
    left, top = round((width - SIDE) / 2), round((height - SIDE) / 2)
    image = image.resize((width, height), Image.Resampling.BICUBIC).crop(
        (left, top, left + SIDE, top + SIDE)
    )
    pixels = (np.asarray(image) / 255 - MEAN) / DEVIATION
    return gf.tensor(pixels.astype(np.float32).transpose(2, 0, 1)[None])


def classify(weights: Path, image: Path) -> gf.Tensor:
    """The logits of ImageNet's thousand classes."""
    model = ResNet18()
    gf.io.load_into(model, weights)
    with gf.PhaseScope(gf.Phase.Eval):
        logits: gf.Tensor = gf.compile(model, fullgraph=True)(read_image(image))
    return logits[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="model.safetensors, or its folder")
    parser.add_argument("image", type=Path)
    parser.add_argument(
        "--labels", type=Path, help="a text file with the name of each class on a line"
    )
    options = parser.parse_args()
    try:
        names = options.labels.read_text("utf-8-sig").splitlines() if options.labels else []
        best = gf.topk(gf.softmax(classify(options.weights, options.image), 0), 5)
    except (gf.Error, OSError, UnicodeError) as error:
        sys.exit(f"error: {error}")
    for chance, number in zip(best.values.tolist(), best.indices.tolist(), strict=True):
        name = names[number] if number < len(names) else ""
        print(f"{chance:6.1%}  class {number:3}  {name}".rstrip())


if __name__ == "__main__":
    main()

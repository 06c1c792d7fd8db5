"""The workloads of workloads.py in idiomatic PyTorch, ending in logits."""

from itertools import pairwise

from torch import Tensor, nn
from workloads import WORKLOADS, Workload


class LastState(nn.Module):
    def __init__(self, recurrent: nn.Module) -> None:
        super().__init__()
        self.recurrent = recurrent

    def forward(self, x: Tensor) -> Tensor:
        state = self.recurrent(x)[1]
        return state[0][0] if isinstance(state, tuple) else state[0]


class MeanOverTime(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(1)


def conv(channels: int, filters: int, size: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    layer = nn.Conv2d(channels, filters, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(filters))


class Residual(nn.Module):
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        stride = filters // channels
        self.branch = nn.Sequential(
            conv(channels, filters, stride=stride), nn.ReLU(True), conv(filters, filters)
        )
        self.skip = conv(channels, filters, 1, 2) if stride == 2 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.skip(x) + self.branch(x)).relu_()


class InvertedResidual(nn.Module):
    def __init__(self, channels: int, filters: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = channels * expansion
        expand = [conv(channels, wide, 1), nn.ReLU6(True)] if expansion > 1 else []
        self.branch = nn.Sequential(
            *expand, conv(wide, wide, 3, stride, wide), nn.ReLU6(True), conv(wide, filters, 1)
        )
        self.has_skip = stride == 1 and channels == filters

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x) if self.has_skip else self.branch(x)


def mobilenet() -> list[nn.Module]:
    layers, channels = [conv(3, 32, stride=2), nn.ReLU6(True), InvertedResidual(32, 16, 1, 1)], 16
    stages = (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for filters, blocks, stride in stages:
        for block in range(blocks):
            layers.append(InvertedResidual(channels, filters, stride if block == 0 else 1, 6))
            channels = filters
    return [*layers, conv(channels, 1280, 1), nn.ReLU6(True)]


def body(w: Workload) -> tuple[list[nn.Module], int]:
    """The layers between the embedding and the last, and how many features they give."""
    layers: list[nn.Module] = []
    pooled = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    if w.kind in ("lstm", "gru"):
        features = w.widths[0] if w.vocabulary else w.shape[-1]
        kind = nn.LSTM if w.kind == "lstm" else nn.GRU
        return [LastState(kind(features, w.widths[-1], batch_first=True))], w.widths[-1]
    if w.kind == "mlp":
        for features, units in pairwise(w.shape + w.widths):
            layers += [nn.Linear(features, units), nn.ReLU(True)]
        return layers, w.widths[-1]
    if w.kind == "convnet":
        height, width = w.shape[:2]
        for channels, filters in pairwise(w.shape[2:] + w.widths):
            layers += [nn.Conv2d(channels, filters, 3), nn.ReLU(True), nn.MaxPool2d(2)]
            height, width = (height - 2) // 2, (width - 2) // 2
        return [*layers, nn.Flatten(), nn.Dropout(0.5)], height * width * w.widths[-1]
    if w.kind == "transformer":
        for _ in range(2):
            layers.append(nn.TransformerEncoderLayer(*w.widths, 0.0, "gelu", batch_first=True))
        return [*layers, MeanOverTime()], w.widths[0]
    if w.kind == "resnet":
        widths = [w.widths[0], *(width for width in w.widths for _ in range(3))]
        blocks = map(Residual, widths, widths[1:])
        return [conv(3, widths[0]), nn.ReLU(True), *blocks, *pooled], widths[-1]
    return [*mobilenet(), *pooled], 1280


def make_torch_model(name: str) -> nn.Module:
    w = WORKLOADS[name]
    layers, features = body(w)
    embedding = [nn.Embedding(w.vocabulary, w.widths[0])] if w.vocabulary else []
    return nn.Sequential(*embedding, *layers, nn.Linear(features, w.classes))

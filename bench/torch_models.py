"""The workloads of workloads.py in idiomatic PyTorch, ending in logits."""

from itertools import pairwise

from torch import Tensor, cat, nn
from workloads import WORKLOADS, Workload, bottlenecks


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


class Bottleneck(nn.Module):
    def __init__(self, channels: int, narrow: int, stride: int, is_first: bool) -> None:
        super().__init__()
        squeeze = [conv(channels, narrow, 1), nn.ReLU(True), conv(narrow, narrow, 3, stride)]
        self.branch = nn.Sequential(*squeeze, nn.ReLU(True), conv(narrow, 4 * narrow, 1))
        self.skip = conv(channels, 4 * narrow, 1, stride) if is_first else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.skip(x) + self.branch(x)).relu_()


class UNet(nn.Module):
    def __init__(self, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.down, self.is_last = self.twice(channels, widths[0]), len(widths) == 1
        if not self.is_last:
            enlarge = nn.ConvTranspose2d(widths[1], widths[0], 2, 2)
            self.coarse = nn.Sequential(nn.MaxPool2d(2), UNet(widths[0], widths[1:]), enlarge)
            self.up = self.twice(2 * widths[0], widths[0])

    @staticmethod
    def twice(channels: int, filters: int) -> nn.Module:
        first, second = (nn.Conv2d(given, filters, 3, padding=1) for given in (channels, filters))
        return nn.Sequential(first, nn.ReLU(True), second, nn.ReLU(True))

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return x if self.is_last else self.up(cat([self.coarse(x), x], 1))


class ChannelsLast(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.movedim(1, -1)


class TransformerBlock(nn.Module):
    def __init__(self, w: Workload) -> None:
        super().__init__()
        self.block = nn.TransformerEncoderLayer(*w.widths, w.dropout, "gelu", batch_first=True)
        self.block.dropout.p = 0.0  # Keras's block has none between its two dense layers
        self.is_causal = w.kind == "decoder"
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(w.shape[0]))

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x, self.mask if self.is_causal else None, is_causal=self.is_causal)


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
    if w.kind in ("transformer", "decoder"):
        layers = [TransformerBlock(w) for _ in range(w.blocks)]
        return layers if w.kind == "decoder" else [*layers, MeanOverTime()], w.widths[0]
    if w.kind == "unet":
        return [UNet(w.shape[-1], w.widths), ChannelsLast()], w.widths[0]
    if w.kind == "resnet50":
        layers, channels = [conv(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
        for narrow, stride, is_first in bottlenecks(w.widths):
            layers.append(Bottleneck(channels, narrow, stride, is_first))
            channels = 4 * narrow
        return layers + pooled, channels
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

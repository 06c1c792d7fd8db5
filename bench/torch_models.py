"""The workloads of workloads.py in idiomatic PyTorch, ending in logits."""

from torch import Tensor, nn
from workloads import WORKLOADS


class LastState(nn.Module):
    def __init__(self, features: int, units: int):
        super().__init__()
        self.lstm = nn.LSTM(features, units, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(x)[1][0][0]


class MeanOverTime(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(1)


def conv(channels: int, filters: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, filters, size, stride, size // 2, bias=False), nn.BatchNorm2d(filters)
    )


class Residual(nn.Module):
    def __init__(self, channels: int, filters: int):
        super().__init__()
        stride = filters // channels
        self.branch = nn.Sequential(
            conv(channels, filters, stride=stride), nn.ReLU(True), conv(filters, filters)
        )
        self.skip = conv(channels, filters, 1, 2) if stride == 2 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.skip(x) + self.branch(x)).relu_()


def make_torch_model(name: str) -> nn.Module:
    vocabulary = WORKLOADS[name].vocabulary
    if name == "tiny_lstm":
        return nn.Sequential(LastState(3, 10), nn.Linear(10, 1))
    if name == "mlp":
        return nn.Sequential(
            nn.Linear(784, 512),
            nn.ReLU(True),
            nn.Linear(512, 256),
            nn.ReLU(True),
            nn.Linear(256, 10),
        )
    if name == "convnet":
        return nn.Sequential(
            nn.Conv2d(1, 32, 3),
            nn.ReLU(True),
            nn.MaxPool2d(2),
            nn.Conv2d(32, 64, 3),
            nn.ReLU(True),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Dropout(0.5),
            nn.Linear(1600, 10),
        )
    if name == "text_lstm":
        return nn.Sequential(nn.Embedding(vocabulary, 128), LastState(128, 128), nn.Linear(128, 1))
    if name == "transformer":
        blocks = [
            nn.TransformerEncoderLayer(128, 4, 512, 0.0, "gelu", batch_first=True) for _ in range(2)
        ]
        return nn.Sequential(
            nn.Embedding(vocabulary, 128), *blocks, MeanOverTime(), nn.Linear(128, 10)
        )
    widths = [16, 16, 16, 16, 32, 32, 32, 64, 64, 64]
    return nn.Sequential(
        conv(3, 16),
        nn.ReLU(True),
        *map(Residual, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )

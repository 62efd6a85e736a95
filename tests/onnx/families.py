"""The PyTorch models that the tests train at a small size, and bench/onnx_models.py at a real one."""

import math
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional


def conv_norm(before, after, kernel, stride=1, groups=1):
    return [nn.Conv2d(before, after, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(after)]


class Residual(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.body = nn.Sequential(*conv_norm(before, after, 3, stride), nn.ReLU(True), *conv_norm(after, after, 3))
        self.skip = nn.Sequential(*conv_norm(before, after, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, x):
        return functional.relu(self.body(x) + self.skip(x), inplace=True)


def resnet(classes, widths=(64, 64, 128, 128, 256, 256, 512, 512)):
    """By default, ResNet-18."""
    stem = [*conv_norm(3, widths[0], 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    blocks = [Residual(before, after, after // before) for before, after in pairwise((widths[0], *widths))]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], classes))


class Excite(nn.Sequential):
    def __init__(self, channels, squeezed):
        narrow = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, squeezed, 1), nn.ReLU(True)]
        super().__init__(*narrow, nn.Conv2d(squeezed, channels, 1), nn.Hardsigmoid())

    def forward(self, x):
        return x * super().forward(x)


class Inverted(nn.Sequential):
    def __init__(self, before, kernel, wide, squeezed, after, stride, activation):
        layers = [*conv_norm(before, wide, 1), activation(True)] if wide != before else []
        layers += [*conv_norm(wide, wide, kernel, stride, wide), activation(True)]
        layers += [Excite(wide, squeezed)] if squeezed else []
        super().__init__(*layers, *conv_norm(wide, after, 1))
        self.skips = stride == 1 and before == after

    def forward(self, x):
        return super().forward(x) + x if self.skips else super().forward(x)


MOBILENET_SMALL = (
    (16, 3, 16, 8, 16, 2, nn.ReLU),
    (16, 3, 72, 0, 24, 2, nn.ReLU),
    (24, 3, 88, 0, 24, 1, nn.ReLU),
    (24, 5, 96, 24, 40, 2, nn.Hardswish),
    (40, 5, 240, 64, 40, 1, nn.Hardswish),
    (40, 5, 240, 64, 40, 1, nn.Hardswish),
    (40, 5, 120, 32, 48, 1, nn.Hardswish),
    (48, 5, 144, 40, 48, 1, nn.Hardswish),
    (48, 5, 288, 72, 96, 2, nn.Hardswish),
    (96, 5, 576, 144, 96, 1, nn.Hardswish),
    (96, 5, 576, 144, 96, 1, nn.Hardswish),
)


def mobilenet(classes, dropout, blocks=MOBILENET_SMALL, hidden=1024):
    """By default, MobileNetV3-Small."""
    last = blocks[-1][4]
    layers = [*conv_norm(3, blocks[0][0], 3, 2), nn.Hardswish(True), *(Inverted(*block) for block in blocks)]
    layers += [*conv_norm(last, 6 * last, 1), nn.Hardswish(True), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    head = [nn.Linear(6 * last, hidden), nn.Hardswish(), nn.Dropout(dropout), nn.Linear(hidden, classes)]
    return nn.Sequential(*layers, *head)


class UNet(nn.Module):
    """GroupNorm and SiLU. It goes up by a transposed convolution, then by interpolation."""

    def __init__(self, channels, classes, width):
        super().__init__()

        def block(before, after):
            layers = []
            for inputs in (before, after):
                layers += [nn.Conv2d(inputs, after, 3, padding=1), nn.GroupNorm(4, after), nn.SiLU()]
            return nn.Sequential(*layers)

        self.down = nn.ModuleList([block(channels, width), block(width, 2 * width)])
        self.bottom = block(2 * width, 4 * width)
        self.grow = nn.ConvTranspose2d(4 * width, 2 * width, 2, 2)
        self.up = nn.ModuleList([block(4 * width, 2 * width), block(3 * width, width)])
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, image):
        fine = self.down[0](image)
        coarse = self.down[1](functional.max_pool2d(fine, 2))
        x = self.bottom(functional.max_pool2d(coarse, 2))
        x = self.up[0](torch.cat([self.grow(x), coarse], 1))
        x = functional.interpolate(x, scale_factor=2, mode="bilinear")
        return self.head(self.up[1](torch.cat([x, fine], 1)))


def volume_net(channels, side, width, dropout):
    """A 3-D regression net in the manner of CosmoFlow."""
    layers = []
    for before, after in [(channels, width), (width, 2 * width), (2 * width, 4 * width)]:
        layers += [nn.Conv3d(before, after, 3, padding=1), nn.LeakyReLU(0.1), nn.MaxPool3d(2)]
    hidden = nn.Linear(4 * width * (side // 8) ** 3, 4 * width)
    head = [nn.Flatten(), hidden, nn.LeakyReLU(0.1), nn.Dropout(dropout), nn.Linear(4 * width, 4), nn.Tanh()]
    return nn.Sequential(*layers, *head)


class Encoder(nn.Module):
    """Classifies sequences of tokens."""

    def __init__(self, tokens, length, width, layers, classes, dropout):
        super().__init__()
        self.embedding = nn.Embedding(tokens, width, padding_idx=0)
        self.places = nn.Parameter(torch.randn(length, width) / math.sqrt(width))
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.head = nn.Linear(width, classes)

    def forward(self, tokens):
        return self.head(self.encoder(self.embedding(tokens) + self.places).mean(1))


class Stateful(nn.Module):
    """All that an ordinary export loses: a buffer, frozen and tied layers, both modes of BatchNorm, Dropout, detach."""

    def __init__(self, dropout):
        super().__init__()
        self.register_buffer("gain", torch.linspace(0.5, 2, 3).view(3, 1))
        self.frozen = nn.Conv1d(3, 8, 3, padding=1).requires_grad_(False)
        self.frozen_norm = nn.BatchNorm1d(8).eval()
        self.conv = nn.Conv1d(8, 8, 3, padding=1, padding_mode="reflect", bias=False)
        self.norm = nn.BatchNorm1d(8, momentum=0.3)
        self.drop_channels = nn.Dropout1d(dropout)
        self.first = nn.Linear(8, 8)
        self.second = nn.Linear(8, 8)
        self.second.weight = self.first.weight
        self.drop = nn.Dropout(dropout)
        self.head = nn.Linear(8, 2)

    def forward(self, signal):
        x = self.frozen_norm(self.frozen(signal * self.gain))
        x = self.drop_channels(functional.relu(self.norm(self.conv(x)))).mean(2)
        x = torch.tanh(self.first(x))
        return self.head(self.drop(self.second(x) * x.detach()))


class Idioms(nn.Module):
    """What people write in `forward` besides layers."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(12, 8)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.offsets = nn.Parameter(torch.randn(11))
        self.gates = nn.Linear(8, 16)
        self.head = nn.Linear(8, 3)

    def forward(self, tokens, padding):
        x = self.embedding(tokens)
        x = x + self.attention(x, x, x, key_padding_mask=padding, need_weights=False)[0]
        a, b = self.gates(x).chunk(2, -1)
        distances = torch.arange(6)[:, None] - torch.arange(6) + 5
        shares = (torch.einsum("bic,bjc->bij", a, b) + self.offsets[distances]).softmax(-1)
        x = torch.einsum("...ij,...jc->...ic", shares, x).cumsum(1)
        x[:, 0] = a[:, 1]
        x[..., 2:4] = b[..., :2]
        with torch.no_grad():
            size = x.abs().mean(2, keepdim=True)
        x = x / (size + x.std(2, keepdim=True))
        last = x[torch.arange(x.shape[0]), (~padding).sum(1) - 1]
        return self.head(last + x.topk(2, 1).values.mean(1) + functional.adaptive_max_pool1d(x.mT, 1)[..., 0])


class DiceAndCrossEntropy(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, image, label):
        logits = self.net(image)
        p = logits.softmax(1)
        truth = functional.one_hot(label, logits.shape[1]).movedim(-1, 1).float()
        dice = ((2 * (p * truth).sum((2, 3)) + 1) / ((p + truth).sum((2, 3)) + 1)).mean(1)
        entropy = functional.cross_entropy(logits, label, reduction="none").mean((1, 2))
        return {"loss": entropy + 1 - dice, "dice": dice}


class MaskedError(nn.Module):
    def __init__(self, net, weights):
        super().__init__()
        self.net = net
        self.register_buffer("weights", weights)

    def forward(self, state, target, mask):
        error = torch.where(mask, self.net(state) - target, 0)  # a target may be NaN where it is masked
        count = mask.sum((1, 2, 3)).clamp(min=1)
        return {"loss": (self.weights * error**2).sum((1, 2, 3)) / count, "mae": error.abs().sum((1, 2, 3)) / count}

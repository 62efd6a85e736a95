"""Makes photograph-like JPEGs of ImageNet's sizes, in class folders. Runs in the peer `export`.

Overlapping shapes give the edges, noise whose power falls with frequency gives the texture, and the files take about
as many bytes a pixel as ImageNet's.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

CLASSES = 10
# Width and height. The commonest in ImageNet, and one in 64 from a camera.
SIZES = [(500, 375)] * 34 + [(500, 333)] * 13 + [(375, 500)] * 8 + [(333, 500)] * 4 + [(300, 225)] * 4 + [(1600, 1200)]


def texture(random: np.random.Generator, side: int) -> np.ndarray:
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 0.01
    field = np.fft.irfft2(np.fft.rfft2(random.standard_normal((side, side))) / frequency**0.9)
    return (field / field.std()).astype(np.float32)


def photo(random: np.random.Generator, textures: np.ndarray, width: int, height: int) -> Image.Image:
    scene = Image.new("RGBA", (width, height), (120, 130, 140, 60))
    pen = ImageDraw.Draw(scene)
    for radius in np.sort(width * 0.01 / random.uniform(0.02, 1, 150))[::-1]:
        x, y = random.uniform(0, width), random.uniform(0, height)
        colour = np.clip(random.uniform(30, 220) + random.normal(0, 25, 3), 0, 255)
        roughness = random.uniform(0, 255)
        pen.ellipse((x - radius, y - radius * 0.7, x + radius, y + radius * 0.7), (*map(int, colour), int(roughness)))
    pixels = np.asarray(scene.filter(ImageFilter.GaussianBlur(0.7)), np.float32)
    top, left = random.integers(0, len(textures) - height), random.integers(0, len(textures) - width)
    grain = textures[top : top + height, left : left + width, None] * pixels[..., 3:] * 0.16
    return Image.fromarray(np.clip(pixels[..., :3] + grain * random.uniform(0.7, 1.2, 3), 0, 255).astype(np.uint8))


def write_photos(folder: Path, count: int) -> None:
    random = np.random.default_rng(1)
    textures = texture(random, 2048)
    for index in range(count):
        path = folder / f"class{index % CLASSES}" / f"{index:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        width, height = SIZES[index * 29 % len(SIZES)]
        # Most of ImageNet keeps its colour at full resolution.
        subsampling = "4:2:0" if index % 4 == 0 else "4:4:4"
        photo(random, textures, width, height).save(path, quality=94, subsampling=subsampling, optimize=True)


if __name__ == "__main__":
    write_photos(Path(sys.argv[1]), int(sys.argv[2]))

"""Writes tests/data/images: files of every kind, and what transformers makes of them."""

import json
import struct
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, PngImagePlugin
from safetensors.torch import save_file
from transformers import AutoImageProcessor
from transformers.image_utils import load_image

FOLDER = Path(__file__).parents[1] / "data" / "images"
RANDOM = np.random.default_rng(0)

PROCESSORS: dict[str, dict[str, Any]] = {
    "vit": {"image_processor_type": "ViTImageProcessor", "size": 20},
    "enlarge": {"image_processor_type": "ViTImageProcessor", "size": {"height": 9, "width": 101}, "resample": 3},
    "raw": {"image_processor_type": "ViTImageProcessor", "size": [61, 5], "do_rescale": False, "do_normalize": False},
    "deit": {"image_processor_type": "DeiTImageProcessor", "size": 24, "crop_size": 17},
    "clip": {"image_processor_type": "CLIPImageProcessor", "size": 18, "crop_size": 18},
    "padded": {
        "image_processor_type": "BitImageProcessor",
        "size": {"shortest_edge": 14},
        "crop_size": {"height": 19, "width": 16},
        "image_mean": [0.485, 0.456, 0.406],
        "image_std": [0.229, 0.224, 0.225],
    },
    "crop_only": {"image_processor_type": "BitImageProcessor", "do_resize": False, "crop_size": 12},
    "internvl": {"image_processor_type": "GotOcr2ImageProcessorFast", "size": {"height": 14, "width": 14}},
}


def noise(mode: str, width: int = 19, height: int = 11) -> Image.Image:
    return Image.frombytes(mode, (width, height), RANDOM.bytes(4 * width * height))


def orientation(value: int, endian: str = ">") -> Image.Exif:
    exif = Image.Exif()
    exif.endian = endian
    exif[0x10F] = "A maker's name comes first"
    exif[0x112] = value
    return exif


def write_png(name: str, color_type: int, samples: np.ndarray, interlaced: bool = False) -> None:
    """Writes the kinds of PNG that Pillow only reads."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    adam7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]
    passes = [samples[y::dy, x::dx] for x, y, dx, dy in adam7] if interlaced else [samples]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for part in passes for row in part)
    header = struct.pack(">IIBBBBB", samples.shape[1], samples.shape[0], 16, color_type, 0, 0, interlaced)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    (FOLDER / name).write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def write_files() -> None:
    for mode in ["RGB", "L", "CMYK"]:
        noise(mode).save(FOLDER / f"{mode.lower()}.jpg")
    noise("RGB").save(FOLDER / "progressive.jpg", progressive=True, subsampling=1)
    for value in range(2, 9):
        noise("RGB").save(FOLDER / f"orientation{value}.jpg", exif=orientation(value, "<>"[value % 2]))
    noise("RGB").save(FOLDER / "xmp.jpg", xmp=b'<rdf:Description tiff:Orientation="8"/>')

    for mode in ["RGB", "RGBA", "L", "LA", "1"]:
        noise(mode).save(FOLDER / f"{mode.lower()}.png")
    noise("RGB").quantize(13).save(FOLDER / "palette.png", transparency=3)
    noise("RGB", 70, 67).save(FOLDER / "orientation6.png", exif=orientation(6))
    profile, exif = PngImagePlugin.PngInfo(), orientation(3).tobytes()
    profile.add_text("Raw profile type exif", f"\nexif\n{len(exif)}\n{exif.hex()}\n", zip=True)
    noise("RGB").save(FOLDER / "raw_profile.png", pnginfo=profile)
    write_png("grey16.png", 0, RANDOM.integers(0, 512, (11, 19, 1)))
    write_png("grey16_interlaced.png", 0, RANDOM.integers(0, 512, (11, 19, 1)), interlaced=True)
    write_png("grey_alpha16.png", 4, RANDOM.integers(0, 65536, (11, 19, 2)))
    write_png("rgb16_interlaced.png", 2, RANDOM.integers(0, 65536, (11, 19, 3)), interlaced=True)
    noise("RGB", 53, 37).save(FOLDER / "wide.png")
    noise("RGB", 23, 61).save(FOLDER / "tall.png")


def process(config: dict[str, Any], image: Image.Image) -> torch.Tensor:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "preprocessor_config.json").write_text(json.dumps(config))
        return AutoImageProcessor.from_pretrained(folder)(image, return_tensors="pt").pixel_values[0].float()


def write_checkerboard() -> None:
    y, x = np.mgrid[:480, :640]
    board = Image.fromarray(((x // 5 + y // 5) % 2 * 255).astype(np.uint8)).convert("RGB")
    board.save(FOLDER / "checkerboard" / "input.png")
    board.resize((224, 224), Image.Resampling.BICUBIC).save(FOLDER / "checkerboard" / "pillow.png")
    resized = process({**PROCESSORS["raw"], "size": 224, "resample": 3}, board)
    Image.fromarray(resized.byte().permute(1, 2, 0).numpy()).save(FOLDER / "checkerboard" / "transformers.png")


def main() -> None:
    (FOLDER / "checkerboard").mkdir(parents=True, exist_ok=True)
    write_files()
    write_checkerboard()
    images = {path.name: load_image(str(path)) for path in [*FOLDER.glob("*.jpg"), *FOLDER.glob("*.png")]}
    save_file({name: torch.tensor(np.array(image)) for name, image in images.items()}, FOLDER / "decoded.safetensors")
    processed = {
        f"{name}/{file}": process(config, images[file]).contiguous()
        for name, config in PROCESSORS.items()
        for file in ["wide.png", "tall.png"]
    }
    configs = {name: json.dumps(config) for name, config in PROCESSORS.items()}
    save_file(processed, FOLDER / "processed.safetensors", configs)


if __name__ == "__main__":
    main()

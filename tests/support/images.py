"""Generating strip images, and saving them as frame directories or videos."""

import subprocess

import numpy as np
from PIL import Image

from edge.capture.images import list_images, read_image
from edge.capture.simulator import Simulator, generate_scratch


def split_into_frames(strip, rows):
    return [strip[top_row : top_row + rows] for top_row in range(0, len(strip), rows)]


def make_defective_strip(rows, width=1280, seed=1):
    return Simulator(seed, width, margin_px=0, defect_chance=1).rows(0, rows)


def make_scratched_strip(rows, start, length, seed=0):
    """Return a strip 512 px wide, with one scratch of `length` rows in columns 200 to 220."""
    strip = Simulator(seed, 512, margin_px=0, defect_chance=0).rows(0, rows).astype(float)
    strip[start : start + length, 200:220] *= generate_scratch(np.random.default_rng(seed), length)
    return strip.clip(0, 255).astype(np.uint8)


def make_tiled_strip(directory, column_count=6):
    """Return a mosaic of a directory's equally sized images, in a fixed random order."""
    tiles = np.array([read_image(path) for path in list_images(directory)])
    tiles = np.random.default_rng(0).permutation(tiles)
    return np.vstack([np.hstack(row) for row in tiles.reshape(-1, column_count, *tiles.shape[1:])])


def save_frames(directory, frames):
    directory.mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(directory / f"frame{index}.png", compress_level=1)
    return directory


def run_ffmpeg(*arguments, **options):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True, **options)


def save_video(path, frames, *encoder_options):
    """Save a lossless grayscale video, unless `encoder_options` select another encoding."""
    height, width = frames[0].shape
    pixel_format = "gray16le" if frames[0].itemsize == 2 else "gray"
    run_ffmpeg(
        *("-f", "rawvideo", "-pix_fmt", pixel_format, "-s", f"{width}x{height}", "-r", 25),
        *("-i", "-", *(encoder_options or ("-c:v", "ffv1")), path),
        input=np.stack(frames).tobytes(),
    )
    return path

"""Frames from image files, and pictures to them."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.frames.camera import Camera
from rgbd_detector_ros.frames.compressed import decode_file
from rgbd_detector_ros.frames.decoding import depth_in_metres
from rgbd_detector_ros.frames.frame import Frame

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
_ORIENTATION = 0x0112


def find_images(rgb: Path, depth: Path | None) -> list[tuple[Path, Path | None]]:
    """Colour files with their depth files. Either may be a folder, where stems must match."""
    colours = _images_in(rgb) if rgb.is_dir() else [rgb]
    if not colours:
        raise InputError(f"{rgb}: no images here; give a folder of PNG or JPEG files")
    if depth is None or not (depth.is_dir() or rgb.is_dir()):
        return [(colour, depth) for colour in colours]
    if not depth.is_dir():
        raise InputError(f"{depth}: not a folder; a folder of colour images needs one of depth")
    depths = {path.stem: path for path in _images_in(depth)}
    for colour in colours:
        if colour.stem not in depths:
            raise InputError(f"{colour}: no depth for it; add {depth / colour.stem}.png")
    return [(colour, depths[colour.stem]) for colour in colours]


def read_frame(
    rgb: Path, depth: Path | None = None, camera: Camera | None = None, upright: bool = True
) -> Frame:
    if depth is not None and camera is None:
        raise InputError(f"{depth}: depth needs intrinsics; give a camera file too")
    # Depth is registered to the sensor's pixels, so an EXIF rotation must not turn only the colour.
    flags = cv2.IMREAD_COLOR | (0 if upright and not depth else cv2.IMREAD_IGNORE_ORIENTATION)
    colour = cv2.cvtColor(_read(rgb, flags), cv2.COLOR_BGR2RGB)
    metres = read_depth(depth, camera) if depth and camera else None
    with blame(rgb):
        return Frame(colour, metres, camera)


def image_size(path: Path, upright: bool) -> tuple[int, int]:
    """From the file's header. `upright` follows its EXIF rotation."""
    try:
        with Image.open(path) as image:
            # A PNG would be decoded whole in search of its EXIF.
            exif = image.getexif() if upright and image.format != "PNG" else {}
            return image.size[::-1] if exif.get(_ORIENTATION, 1) > 4 else image.size
    except (UnidentifiedImageError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not an image that can be read; replace it") from error


def read_depth(path: Path, camera: Camera) -> np.ndarray:
    """Metres from a 16-bit PNG or TIFF in the camera's units, or from a float TIFF."""
    stored = _read(path, cv2.IMREAD_UNCHANGED)
    with blame(path):
        return depth_in_metres(stored, camera.depth_units_per_metre)


def write_picture(path: Path, rgb: np.ndarray) -> None:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"{path}: not an image name; end it with .png or .jpg")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].data)


def _images_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)


def _read(path: Path, flags: int) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    with blame(path):
        return decode_file(np.fromfile(path, np.uint8), flags)

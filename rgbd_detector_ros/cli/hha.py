"""`rgbd-detector hha`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rgbd_detector_ros.errors import InputError, blame


def hha(
    depth: Annotated[Path, Argument(help="A 16-bit depth image.")],
    camera: Annotated[Path, Option(help="camera.json, or a ROS camera_info YAML.")],
    out: Annotated[Path, Option(help="The picture to write.")],
) -> None:
    """Encode depth as HHA: disparity in red, height in green, angle in blue."""
    from rgbd_detector_ros import Camera, encode_hha
    from rgbd_detector_ros.frames.files import read_depth, write_picture

    intrinsics = Camera.load(camera)
    metres = read_depth(depth, intrinsics)
    if out.exists() and out.samefile(depth):
        raise InputError(f"{out} is the depth image itself; choose another --out")
    with blame(depth):
        picture = encode_hha(metres, intrinsics)
    write_picture(out, picture)

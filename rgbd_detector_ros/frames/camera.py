"""A camera, and how to get one from a calibration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rgbd_detector_ros.errors import InputError, blame
from rgbd_detector_ros.frames.lens import Lens

MILLIMETRES = 1000.0
_ASPECT_TOLERANCE = 0.03


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, with the centre of the top left pixel at (0, 0), as in ROS."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    depth_units_per_metre: float = MILLIMETRES
    """The scale of this camera's 16-bit depth files."""
    lens: Lens | None = None
    """None for a rectified image."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name == "lens":
                continue
            if not math.isfinite(value) or (value <= 0 and name not in ("cx", "cy")):
                raise InputError(f"the camera's {name} is {value}; use a real calibration")

    @classmethod
    def from_matrices(
        cls,
        width: int,
        height: int,
        k: Sequence[float],
        p: Sequence[float],
        rectified: bool = False,
        distortion: tuple[str, Sequence[float]] = ("", ()),
    ) -> Camera:
        """From CameraInfo's K and D for a raw image and P for a rectified one, or from the other.

        Some drivers leave one of them zero or the identity.
        """
        for matrix, columns in ((p, 4), (k, 3)) if rectified else ((k, 3), (p, 4)):
            if len(matrix) != 3 * columns:
                continue
            fx, cx, fy, cy = (float(matrix[i]) for i in (0, 2, columns + 1, columns + 2))
            if fx > 1 and fy > 1 and math.isfinite(fx + fy + cx + cy):
                lens = None if rectified or matrix is p else Lens.named(*distortion)
                return cls(int(width), int(height), fx, fy, cx, cy, lens=lens)
        raise InputError("neither K nor P holds a focal length; calibrate the camera")

    @classmethod
    def from_info(cls, info: Any, image_size: tuple[int, int], rectified: bool) -> Camera:
        """The camera of an image that a CameraInfo describes, whatever its binning and size."""
        width, height = (info.width, info.height) if info.width and info.height else image_size
        distortion = (info.distortion_model, info.d)
        camera = cls.from_matrices(width, height, info.k, info.p, rectified, distortion)
        if (roi := info.roi).width and roi.height:
            camera = camera.cropped(roi.x_offset, roi.y_offset, roi.width, roi.height)
        if not camera.has_shape(image_size):
            across, down = max(1, info.binning_x), max(1, info.binning_y)
            camera = camera.resized(max(1, camera.width // across), max(1, camera.height // down))
        return camera.of_image(image_size)

    @classmethod
    def load(cls, path: str | Path, rectified: bool = False) -> Camera:
        """Read a `camera.json`, a ROS calibration file, or a CameraInfo from `ros2 topic echo`."""
        with blame(path):
            try:
                # JSON is YAML, but for its tabs.
                text = Path(path).read_text(encoding="utf-8-sig").expandtabs()
                return cls._from_fields(next(yaml.safe_load_all(text)), rectified)
            except InputError:
                raise
            except OSError as error:
                raise InputError(f"{error.strerror}; check the path") from error
            except (
                KeyError,
                OverflowError,
                TypeError,
                ValueError,
                StopIteration,
                yaml.YAMLError,
            ) as error:
                cause = (
                    f"no {error} entry" if isinstance(error, KeyError) else str(error) or "empty"
                )
                raise InputError(
                    f"not a camera file ({' '.join(cause.split())}); give JSON with the numbers "
                    "width, height, fx, fy, cx and cy, or a ROS camera_info YAML"
                ) from error

    @classmethod
    def _from_fields(cls, fields: dict, rectified: bool) -> Camera:
        model = str(fields["distortion_model"]) if "distortion_model" in fields else ""
        if "camera_matrix" in fields:
            k, p, d = (
                fields[name]["data"] if name in fields else ()
                for name in ("camera_matrix", "projection_matrix", "distortion_coefficients")
            )
            size = fields["image_width"], fields["image_height"]
            return cls.from_matrices(*size, k, p, rectified, (model, d))
        width, height = int(fields["width"]), int(fields["height"])
        distortion = (model, fields.get("d", ()))
        if "k" in fields:
            return cls.from_matrices(width, height, fields["k"], fields["p"], rectified, distortion)
        fx, fy, cx, cy = (float(fields[name]) for name in ("fx", "fy", "cx", "cy"))
        units = float(fields.get("depth_units_per_metre", MILLIMETRES))
        return cls(width, height, fx, fy, cx, cy, units, Lens.named(*distortion))

    def as_json(self) -> dict[str, object]:
        """What `load` reads."""
        fields = {name: value for name, value in vars(self).items() if name != "lens"}
        if self.lens is None:
            return fields
        model = "equidistant" if self.lens.fisheye else "rational_polynomial"
        return fields | {"distortion_model": model, "d": self.lens.coefficients}

    @property
    def intrinsics(self) -> tuple[float, float, float, float]:
        return self.fx, self.fy, self.cx, self.cy

    def rays(self, u: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x / z and y / z of what pixels show."""
        x, y = (u - self.cx) / self.fx, (v - self.cy) / self.fy
        return self.lens.undistort(x, y) if self.lens else (x, y)

    def project(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `rays`."""
        x, y = self.lens.distort(x, y) if self.lens else (x, y)
        return x * self.fx + self.cx, y * self.fy + self.cy

    def has_shape(self, size: tuple[int, int]) -> bool:
        return abs(size[0] * self.height / (size[1] * self.width) - 1) <= _ASPECT_TOLERANCE

    def of_image(self, size: tuple[int, int]) -> Camera:
        """`resized`, unless the image is a crop, of which nothing tells the place and the scale."""
        if not self.has_shape(size):
            raise InputError(
                f"the calibration is for another shape, {self.width}x{self.height}, than the "
                f"image's {size[0]}x{size[1]}; use one for this mode of the camera"
            )
        return self.resized(*size)

    def mirrored(self) -> Camera:
        return replace(self, cx=self.width - 1 - self.cx, lens=self.lens and self.lens.mirrored())

    def scaled(self, factor: float) -> Camera:
        return self.resized(max(1, round(self.width * factor)), max(1, round(self.height * factor)))

    def resized(self, width: int, height: int) -> Camera:
        """The same view in an image of another size."""
        x, y = width / self.width, height / self.height
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * x,
            fy=self.fy * y,
            cx=(self.cx + 0.5) * x - 0.5,
            cy=(self.cy + 0.5) * y - 0.5,
        )

    def cropped(self, left: int, top: int, width: int, height: int) -> Camera:
        """The camera of a rectangle cut from the image."""
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

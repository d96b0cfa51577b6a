"""A pinhole camera, and how to get one from a calibration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from rgbd_detector_ros.errors import InputError, blame

MILLIMETRES = 1000.0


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

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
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
    ) -> Camera:
        """From CameraInfo's K for a raw image and P for a rectified one, or from the other.

        Some drivers leave one of them zero or the identity.
        """
        for matrix, columns in ((p, 4), (k, 3)) if rectified else ((k, 3), (p, 4)):
            if len(matrix) == 3 * columns and float(matrix[0]) > 1:
                fx, cx, fy, cy = (float(matrix[i]) for i in (0, 2, columns + 1, columns + 2))
                return cls(int(width), int(height), fx, fy, cx, cy)
        raise InputError("neither K nor P holds a focal length; calibrate the camera")

    @classmethod
    def load(cls, path: str | Path) -> Camera:
        """Read a `camera.json`, a ROS calibration file, or a CameraInfo from `ros2 topic echo`."""
        with blame(path):
            try:
                # JSON is YAML, but for its tabs.
                text = Path(path).read_text(encoding="utf-8-sig").expandtabs()
                return cls._from_fields(next(yaml.safe_load_all(text)))
            except InputError:
                raise
            except OSError as error:
                raise InputError(f"{error.strerror}; check the path") from error
            except (KeyError, TypeError, ValueError, StopIteration, yaml.YAMLError) as error:
                cause = (
                    f"no {error} entry" if isinstance(error, KeyError) else str(error) or "empty"
                )
                raise InputError(
                    f"not a camera file ({' '.join(cause.split())}); give JSON with the numbers "
                    "width, height, fx, fy, cx and cy, or a ROS camera_info YAML"
                ) from error

    @classmethod
    def _from_fields(cls, fields: dict) -> Camera:
        if "camera_matrix" in fields:
            k = fields["camera_matrix"]["data"]
            p = fields["projection_matrix"]["data"] if "projection_matrix" in fields else ()
            return cls.from_matrices(fields["image_width"], fields["image_height"], k, p)
        width, height = int(fields["width"]), int(fields["height"])
        if "k" in fields:
            return cls.from_matrices(width, height, fields["k"], fields["p"])
        fx, fy, cx, cy = (float(fields[name]) for name in ("fx", "fy", "cx", "cy"))
        units = float(fields.get("depth_units_per_metre", MILLIMETRES))
        return cls(width, height, fx, fy, cx, cy, units)

    @property
    def intrinsics(self) -> tuple[float, float, float, float]:
        return self.fx, self.fy, self.cx, self.cy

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

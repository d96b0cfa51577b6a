"""The object map as a JSON file."""

from __future__ import annotations

import base64
import json
import math
import os
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from rgbd_detector_ros.errors import InputError
from rgbd_detector_ros.mapping.object_map import MAX_OBJECTS, Snapshot
from rgbd_detector_ros.mapping.objects import MAX_WEIGHT, POINTS, MapObject, level_axes
from rgbd_detector_ros.names import class_name
from rgbd_detector_ros.storage import write_whole

VERSION = 1
MAX_BYTES = 64 * 2**20
_MAX_ID = 2**31 - 1  # a marker's id has 32 bits
_UNITS = np.array([1000, 1000, 1000, 100])  # x, y, z and weight are stored as int16
_POINT_BYTES = 8
_KEPT = "it is left as it is: restore or delete it, or name another map_file"

_Metres = Annotated[float, Field(ge=-1e8, le=1e8)]
_Side = Annotated[float, Field(gt=0, le=1000)]
_Share = Annotated[float, Field(ge=-1, le=1)]


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, extra="forbid")

    id: int = Field(ge=1, lt=_MAX_ID)
    name: str = Field(alias="class", pattern=r"\S", max_length=1000)
    score: float = Field(ge=0, le=1)
    position: tuple[_Metres, _Metres, _Metres]
    size: tuple[_Side, _Side, _Side]
    yaw: float
    up: tuple[_Share, _Share, _Share] = (0, 0, 1)
    sight: tuple[_Share, _Share, _Share] = (0, 0, 0)
    detections: int = Field(1, ge=1, le=10**15)
    surface: bytes = b""

    @field_validator("up")
    @classmethod
    def _check_up(cls, up: tuple[float, ...]) -> tuple[float, ...]:
        if abs(math.hypot(*up) - 1) > 0.01:
            raise ValueError("it should have the length 1")
        return up

    @field_validator("surface")
    @classmethod
    def _decode_surface(cls, text: bytes) -> bytes:
        data = base64.b64decode(text, validate=True)
        if len(data) % _POINT_BYTES or len(data) > POINTS * _POINT_BYTES:
            raise ValueError("it has the wrong length")
        return data


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int
    frame: str = Field(max_length=1000)
    next_id: int = Field(1, ge=1, le=_MAX_ID)
    objects: list[_Entry] = Field(max_length=MAX_OBJECTS)


def summary(snapshot: Snapshot) -> dict[str, Any]:
    return {"frame": snapshot.frame_id, "objects": [item.as_json() for item in snapshot.objects]}


def save_map(path: Path, snapshot: Snapshot) -> None:
    """Atomically, with one object on each line."""
    head = json.dumps({"version": VERSION, "frame": snapshot.frame_id, "next_id": snapshot.next_id})
    lines = (json.dumps(_entry(mapped), ensure_ascii=False) for mapped in snapshot.objects)
    text = f'{head[:-1]}, "objects": [\n' + ",\n".join(lines) + "\n]}\n"
    real = Path(os.path.realpath(path))  # a link stays a link
    if not os.access(real.parent, os.W_OK) or not real.parent.is_dir():
        raise InputError(f"{path} cannot be written; create its folder, or make that writable")
    write_whole(real, text.encode())


def load_map(path: Path) -> Snapshot:
    try:
        if path.exists() and not path.is_file():  # reading a pipe might never end
            raise InputError("it is not a file")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than {MAX_BYTES >> 20} MiB")
        return _snapshot(json.loads(path.read_bytes()))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
    except OSError as error:
        cause = str(error.strerror)
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise InputError(f"{path} cannot be read as an object map ({cause}); {_KEPT}")


def _snapshot(content: object) -> Snapshot:
    if not isinstance(content, dict) or "version" not in content:
        raise InputError("it has no format version")
    if content["version"] != VERSION:
        raise InputError(
            f"its format version is {str(content['version'])[:20]}, and this release of "
            f"rgbd_detector_ros reads {VERSION}"
        )
    file = _File.model_validate(content)
    ids = {entry.id for entry in file.objects}
    if len(ids) < len(file.objects):
        raise InputError("two objects have the same id")
    if ids and not file.frame:
        raise InputError("it names no frame")
    objects = sorted(map(_object, file.objects), key=lambda mapped: mapped.id)
    return Snapshot(file.frame, objects, max(file.next_id, max(ids, default=0) + 1))


def _entry(mapped: MapObject) -> dict[str, Any]:
    # In the box's axes, so that editing its position or yaw moves the points too.
    table = np.column_stack([mapped.points @ mapped.axes, mapped.weights])[mapped.weights > 0]
    surface = (table * _UNITS).round().clip(-32767, 32767).astype("<i2")
    return mapped.as_json() | {
        "up": mapped.axes[:, 2].round(5).tolist(),
        "sight": mapped.sight.round(2).tolist(),
        "detections": mapped.votes[mapped.class_name][0],
        "surface": base64.b64encode(surface.tobytes()).decode(),
    }


def _object(entry: _Entry) -> MapObject:
    cos, sin = math.cos(entry.yaw), math.sin(entry.yaw)
    up = np.divide(entry.up, math.hypot(*entry.up))
    axes = level_axes(up) @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    stored = np.frombuffer(entry.surface, "<i2").reshape(-1, 4)
    table = np.zeros((POINTS, 4), np.float32)
    table[: len(stored)] = stored / _UNITS
    return MapObject(
        entry.id,
        {class_name(entry.name): (entry.detections, entry.detections * entry.score)},
        np.array(entry.position, float),
        axes,
        np.array(entry.size, np.float32),
        table[:, :3] @ axes.T.astype(np.float32),
        table[:, 3].clip(0, MAX_WEIGHT),
        np.array(entry.sight, float),
    )

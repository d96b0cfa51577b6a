"""Corrects proposals by tracking them through a recording's frames with optical flow."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from rgbd_detector_ros.networks.boxes import iou
from rgbd_detector_ros.tracking.flow import FlowBoxes, OpticalFlow
from rgbd_detector_training.labelling.store import Proposal

# As `bag extract` names its frames: the bag and its camera, then the frame's number.
_EXTRACTED = re.compile(r"(\d{2,}-.+-\d{3})_(\d{6})")
_SAME_OBJECT_IOU = 0.4
_LONGEST_GAP = 2


def place_in_recording(image: Path) -> tuple[str, int] | None:
    """The recording and the frame's number in it, if `bag extract` wrote this image."""
    match = _EXTRACTED.fullmatch(image.stem)
    return (match[1], int(match[2])) if match else None


@dataclass(eq=False)
class _Track:
    name: str
    flow: FlowBoxes
    in_view_before: bool
    """Whether the frame before the first shows the same place, so that it should have a box."""
    in_view_after: bool = False
    seen: dict[int, Proposal] = field(default_factory=dict)
    carried: dict[int, np.ndarray] = field(default_factory=dict)


class ProposalTracks:
    """Takes each frame's proposals, weak ones included. Only consecutive frames are linked.

    Where the flow loses an object, as after a fast turn, its proposals stay as they are.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._tracks: list[_Track] = []
        self._active: list[_Track] = []
        self._previous: np.ndarray | None = None

    def add(self, frame: int, rgb: np.ndarray, found: list[Proposal], follows: bool) -> None:
        """`follows` says that the last frame added came just before this one in a recording."""
        previous, self._previous = self._previous, rgb
        size, unmatched, back = (rgb.shape[1], rgb.shape[0]), [*found], None
        active, self._active = self._active, []
        if follows and previous is not None and previous.shape == rgb.shape:
            forward, back = OpticalFlow(previous).to(rgb), OpticalFlow(rgb).to(previous)
            for track in active:
                track.flow.move(forward)
                self._continue(track, frame, unmatched, size)
        for proposal in unmatched:
            earlier = FlowBoxes(proposal.box[None], size)
            if back is not None:
                earlier.move(back)
            in_view = back is not None and bool(earlier.followed[0])
            track = _Track(proposal.name, FlowBoxes(proposal.box[None], size), in_view)
            track.seen[frame] = proposal
            self._tracks.append(track)
            self._active.append(track)

    def proposals(self) -> dict[int, list[Proposal]]:
        """By frame. A box that fills a gap has no mask, and its track's lowest sure score."""
        by_frame = defaultdict(list)
        for track in self._tracks:
            frames = [*track.seen]
            sure = [frame for frame in frames if track.seen[frame].score >= self._threshold]
            if not sure or (len(frames) == 1 and track.in_view_before and track.in_view_after):
                continue
            score = min(track.seen[frame].score for frame in sure)
            filled = {at: Proposal(track.name, box, score) for at, box in track.carried.items()}
            for frame, proposal in (filled | track.seen).items():
                if min(sure) <= frame <= max(sure):
                    by_frame[frame].append(proposal)
        return by_frame

    def _continue(
        self, track: _Track, frame: int, unmatched: list[Proposal], size: tuple[int, int]
    ) -> None:
        box = track.flow.boxes[0].clip(0, size * 2).astype(np.float32)
        overlaps = [
            float(iou(torch.tensor(box), torch.tensor(other.box))) * (other.name == track.name)
            for other in unmatched
        ]
        missed = sum(at > max(track.seen) for at in track.carried)
        if max(overlaps, default=0) >= _SAME_OBJECT_IOU:
            track.seen[frame] = unmatched.pop(int(np.argmax(overlaps)))
            track.flow = FlowBoxes(track.seen[frame].box[None], size)
        elif track.flow.followed[0] and missed < _LONGEST_GAP:
            track.carried[frame], track.in_view_after = box, True
        else:
            return
        self._active.append(track)

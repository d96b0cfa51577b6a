"""Teaches a model one more class from a few boxed examples, without training the network."""

from rgbd_detector_ros.teaching.examples import MAX_EXAMPLES, Example
from rgbd_detector_ros.teaching.teach import Taught, teach

__all__ = ["MAX_EXAMPLES", "Example", "Taught", "teach"]

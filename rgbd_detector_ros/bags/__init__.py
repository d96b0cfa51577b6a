"""Recordings as Frames, and results as recordings. None of it needs ROS."""

"""The shipped weights and their model cards. Installed as `rgbd_detector_models`."""

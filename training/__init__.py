"""Training and evaluation. Installed as `rgbd_detector_training`."""

"""For `torchrun -m rgbd_detector_ros.cli`."""

from rgbd_detector_ros.cli.main import main

main()

"""Ask for a detection, and publish a top-down grasp pose for an object, for MoveIt.

python3 examples/grasp_from_above.py "red mug"
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable

import cv2
import numpy as np
import rclpy
from geometry_msgs.msg import Pose, PoseStamped
from rclpy.duration import Duration
from rclpy.utilities import remove_ros_args
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from rgbd_detector_ros import InputError
from rgbd_detector_ros.frames.stamps import seconds
from rgbd_detector_ros.frames.transforms import transformed
from rgbd_detector_ros.names import class_name
from rgbd_detector_ros.ros.tf import TransformListener  # tf2_ros would serve as well

POINT = np.dtype([("xyz", "<f4", 3), ("rgb", "<u4"), ("label", "<u4"), ("instance", "<u4")])
GRIP_DEPTH_M = 0.02


def grasp_pose(points: np.ndarray) -> tuple[Pose, float]:
    """The pose, whose z points down and whose y crosses the narrow side; and that side's width."""
    (x, y), (length, width), degrees = cv2.minAreaRect(points[:, :2].astype(np.float32))
    yaw = math.radians((degrees + 90 * (length < width) + 90) % 180 - 90)
    bottom, top = np.percentile(points[:, 2], (2, 98)).tolist()
    pose = Pose()
    pose.position.x, pose.position.y = x, y
    pose.position.z = max(top - GRIP_DEPTH_M, (top + bottom) / 2)
    turn = pose.orientation
    turn.x, turn.y, turn.w = math.cos(yaw / 2), math.sin(yaw / 2), 0.0
    return pose, min(length, width)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", type=class_name, help="one of the node's prompts or classes")
    parser.add_argument("--base", default="base_link", help="the arm's frame, whose z is up")
    parser.add_argument("--timeout", type=float, default=10)
    options = parser.parse_args(remove_ros_args()[1:])
    rclpy.init()
    node, clouds = rclpy.create_node("grasp_from_above"), []
    subscription = node.create_subscription(PointCloud2, "rgbd_detector/points", clouds.append, 5)
    publisher = node.create_publisher(PoseStamped, "grasp_pose", 1)
    detect = node.create_client(Trigger, "rgbd_detector/detect")
    transforms = TransformListener(node).buffer

    def wait(done: Callable[[], object], problem: str) -> None:
        deadline = time.monotonic() + options.timeout
        while not done():
            if time.monotonic() > deadline:
                sys.exit(problem)
            rclpy.spin_once(node, timeout_sec=0.1)

    wait(publisher.get_subscription_count, f"nothing subscribes to {publisher.topic_name}")
    wait(lambda: options.base in transforms.frames(), f"TF has no {options.base}; give --base")
    wait(lambda: node.count_publishers(subscription.topic_name), "the detector is not running")
    wait(detect.service_is_ready, "the detector is not running")
    call = detect.call_async(Trigger.Request())
    wait(call.done, "the detector does not answer; raise --timeout")
    if not call.result().success:
        sys.exit(call.result().message)
    answer = json.loads(call.result().message)
    names = [item["class"] if item["position"] else None for item in answer["objects"]]
    if options.name not in names:
        sys.exit(f"no {options.name} with depth is in view")

    stamp = answer["stamp"]["sec"] + 1e-9 * answer["stamp"]["nanosec"]
    wait(lambda: any(seconds(c.header.stamp) == stamp for c in clouds), "no cloud came; try again")
    cloud = next(cloud for cloud in clouds if seconds(cloud.header.stamp) == stamp)
    points = np.frombuffer(cloud.data, POINT)
    points = points["xyz"][points["instance"] == 1 + names.index(options.name)]  # the best score
    if not len(points):
        sys.exit(f"the {options.name} has no depth readings")
    wait(lambda: not transforms.is_behind(answer["frame"], stamp), "TF is late")
    pose, width = grasp_pose(
        transformed(points, transforms.lookup(options.base, answer["frame"], stamp))
    )
    grasp = PoseStamped(pose=pose)
    grasp.header.stamp, grasp.header.frame_id = cloud.header.stamp, options.base
    publisher.publish(grasp)
    publisher.wait_for_all_acked(Duration(seconds=options.timeout))
    print(f"sent a grasp pose; the {options.name} is {100 * width:.1f} cm wide there")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))

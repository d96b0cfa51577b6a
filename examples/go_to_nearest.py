"""Send Nav2 a goal in front of the nearest mapped object of a class.

python3 examples/go_to_nearest.py chair
"""

import argparse
import math
import sys
import time

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.utilities import remove_ros_args
from vision_msgs.msg import BoundingBox3D, Detection3DArray

from rgbd_detector_ros import InputError
from rgbd_detector_ros.names import class_name
from rgbd_detector_ros.ros.tf import TransformListener  # tf2_ros would serve as well


def goal_before(box: BoundingBox3D, robot: np.ndarray, clearance: float) -> PoseStamped:
    """On the line from the box to the robot, facing the box."""
    centre, goal = box.center.position, PoseStamped()
    yaw = math.atan2(centre.y - robot[1], centre.x - robot[0])
    distance = math.hypot(box.size.x, box.size.y) / 2 + clearance
    goal.pose.position.x = centre.x - distance * math.cos(yaw)
    goal.pose.position.y = centre.y - distance * math.sin(yaw)
    goal.pose.orientation.z, goal.pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return goal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="chair", type=class_name)
    parser.add_argument("--base", default="base_link", help="the robot's frame")
    parser.add_argument("--clearance", type=float, default=0.6, help="metres from the object")
    parser.add_argument("--timeout", type=float, default=10)
    options = parser.parse_args(remove_ros_args()[1:])
    rclpy.init()
    node, maps = rclpy.create_node("go_to_nearest"), []
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_subscription(Detection3DArray, "rgbd_detector/objects", maps.append, latched)
    publisher = node.create_publisher(PoseStamped, "goal_pose", 1)  # Nav2's bt_navigator takes it
    transforms = TransformListener(node).buffer

    deadline, robot = time.monotonic() + options.timeout, None
    problem = "there is no object map; start the detector, with map or odom in TF"
    while robot is None or not publisher.get_subscription_count():
        if time.monotonic() > deadline:
            sys.exit(problem)
        rclpy.spin_once(node, timeout_sec=0.1)
        if maps and maps[-1].header.frame_id:
            try:
                robot = transforms.lookup(maps[-1].header.frame_id, options.base, 0)[:2, 3]
                problem = f"nothing subscribes to {publisher.topic_name}; start Nav2"
            except InputError as error:
                problem = f"{error}; give the robot's frame as --base"

    objects = maps[-1].detections
    boxes = [item.bbox for item in objects if item.results[0].hypothesis.class_id == options.name]
    if not boxes:
        sys.exit(f"the map has no {options.name}; drive around first")
    box = min(boxes, key=lambda b: math.dist((b.center.position.x, b.center.position.y), robot))
    goal = goal_before(box, robot, options.clearance)
    goal.header.frame_id = maps[-1].header.frame_id
    publisher.publish(goal)
    publisher.wait_for_all_acked(Duration(seconds=options.timeout))
    print(f"sent a goal at x {goal.pose.position.x:.2f}, y {goal.pose.position.y:.2f}")


if __name__ == "__main__":
    main()

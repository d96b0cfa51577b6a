"""Results as ROS messages, built from rclpy's classes or from a recording's."""

"""The object map: objects fused over views, in a frame that does not move with the robot."""

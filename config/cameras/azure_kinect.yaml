# azure_kinect_ros_driver, with its colour and depth streams both on.
rgb_topic: /rgb/image_raw
depth_topic: /depth_to_rgb/image_raw
camera_info_topic: /rgb/camera_info

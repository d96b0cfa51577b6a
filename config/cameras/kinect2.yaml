# kinect2_bridge, at quarter HD.
rgb_topic: /kinect2/qhd/image_color_rect
depth_topic: /kinect2/qhd/image_depth_rect
camera_info_topic: /kinect2/qhd/camera_info

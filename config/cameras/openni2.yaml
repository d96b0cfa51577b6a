# openni2_camera, for the Xtion and PrimeSense cameras.
rgb_topic: /camera/rgb/image_raw
depth_topic: /camera/depth/image
camera_info_topic: /camera/rgb/camera_info

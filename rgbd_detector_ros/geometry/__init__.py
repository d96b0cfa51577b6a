"""From depth to normals, gravity, HHA and upright boxes, in the camera's optical frame."""

"""From depth to normals, gravity, HHA and positions, in the camera's optical frame."""

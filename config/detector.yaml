# An example for params_file:=. docs/node.md lists every parameter.
/**/rgbd_detector:
  ros__parameters:
    classes: [chair, table, sofa, door, person]
    camera_height: 0.35
    threads: 2

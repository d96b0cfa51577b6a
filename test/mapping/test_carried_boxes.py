from rgbd_detector_ros.testing.blocks import Thing, looking

CHAIR = Thing("chair", (2.5, 0, 0.45), (0.5, 0.5, 0.9))
AHEAD = looking((0, 0, 1.3), (2.5, 0, 0.6))


def test_a_carried_box_is_neither_evidence_nor_a_miss(robot):
    robot.see([CHAIR], AHEAD, seconds=0.2)
    assert not robot.see([CHAIR], AHEAD, seconds=4, repeated=frozenset({"chair"}))
    robot.see([CHAIR], AHEAD, seconds=0.2)
    assert robot.ids == [(1, "chair")]

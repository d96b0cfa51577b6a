import pytest

from rgbd_detector_ros import InputError
from rgbd_detector_ros.stream.node_settings import NodeSettings

TWO = NodeSettings().changed({"cameras": "front, rear", "rear.rotation": "180"})


def test_a_camera_follows_the_node_except_where_it_has_its_own_value():
    settings = TWO.changed({"rotation": 90, "max_rate": 2, "front.depth_topic": "/a/depth"})
    assert [settings.of(name).rotation for name in settings.cameras] == [90, 180]
    assert settings.of("rear").max_rate == 2
    assert [*map(settings.topics, settings.cameras)] == [{"depth/image": "/a/depth"}, {}]
    assert NodeSettings().cameras == ("",)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"cameras": "front,front"}, "different names"),
        ({"cameras": "front left"}, "'front left'"),
        ({"cameras": "1st"}, "start with no digit"),
        ({"cameras": "objects"}, "other than objects"),
        ({"cameras": [f"c{n}" for n in range(17)]}, "at most 16"),
        ({"side.rotation": 90}, "add side to cameras, which has front, rear"),
        ({"front.rotaton": 90}, "did you mean rotation?"),
        ({"front.model": "rja"}, "all cameras share model"),
        ({"front.rotation": 45}, "front: rotation is 45"),
        ({"front.rgb_topic": "/a//b"}, "give a topic's name"),
    ],
)
def test_bad_cameras_and_settings_are_refused_with_the_remedy(values, message):
    with pytest.raises(InputError, match=message):
        TWO.changed(values)

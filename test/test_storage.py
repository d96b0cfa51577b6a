import pytest

from rgbd_detector_ros import InputError
from rgbd_detector_ros.storage import write_whole


def test_a_parent_that_is_no_folder_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(InputError, match="cannot be written: Not a directory; check the folder"):
        write_whole(tmp_path / "file/map.json", b"{}")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]

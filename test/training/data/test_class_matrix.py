import torch
from safetensors.torch import load_file

from rgbd_detector_ros.vocabulary import all_names
from rgbd_detector_training.data.class_matrix import _path, class_matrix


def test_every_name_has_a_stored_text_embedding():
    matrix = class_matrix(all_names())
    torch.testing.assert_close(matrix.norm(dim=1), torch.ones(len(matrix)), atol=1e-3, rtol=0)
    assert set(load_file(_path())) == set(all_names())
    cup, beaker, sofa = class_matrix(["cup", "beaker", "sofa"])
    assert cup @ beaker > cup @ sofa + 0.1


def test_synonyms_share_a_row_unless_a_model_has_both():
    sofa = class_matrix(["sofa"])[0]
    assert torch.equal(class_matrix(["couch"])[0], sofa)
    couch, same_sofa, own = class_matrix(["couch", "sofa", "my_gripper"])
    assert torch.equal(same_sofa, sofa)
    assert max(abs(couch @ sofa), abs(own @ sofa), abs(own @ couch)) < 0.2
    assert torch.equal(class_matrix(["my_gripper"])[0], own)

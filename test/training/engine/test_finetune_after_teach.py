import numpy as np
from teachable import proposed_box, run, teachable

from rgbd_detector_ros.teaching import Example, teach
from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.engine.train import train
from rgbd_detector_training.recipes.recipe import Recipe


def test_teaching_and_fine_tuning_follow_each_other(coco_file, tmp_path):
    discs, base = Dataset.load(coco_file).with_classes(["red_disc"]), teachable()
    frame = discs.samples[0].frame()
    examples = [Example(frame, proposed_box(base, frame))]
    first = teach("first", examples, base).weights
    first.save(tmp_path / "first")
    settings = ["views=1", "batch=3", "validation=0", "detection.steps=2", "drop=[cup]"]
    recipe = Recipe.load("finetune", [f"base={tmp_path / 'first'}", *settings])
    train(recipe, [discs], tmp_path / "run", "cpu")
    last = teach("last", examples, tmp_path / "run/model.safetensors").weights
    assert last.description.classes == ("kettle", "sofa", "first", "red_disc", "last")

    before, after = (run(weights, frame)["scores"] for weights in (first, last))
    own, added = np.split(after, [len(before)])
    np.testing.assert_allclose(own[:, [0, 1, 2, 4]], before[:, [1, 2, 3, 3]], atol=1e-4)
    assert added.any(0).tolist() == [False, False, False, True, False]
    assert not own[:, 3].any()

from dataclasses import replace

from rgbd_detector_training.data.dataset import Dataset
from rgbd_detector_training.data.mosaics import with_mosaics


def test_each_box_stays_on_its_object(coco_file):
    dataset = Dataset.load(coco_file).without_depth().subset(range(9))
    tiled = with_mosaics(dataset, 320)
    assert (len(tiled.samples), tiled.box_count) == (3, 18)
    for sample in tiled.samples:
        rgb = sample.frame().rgb
        for (left, top, right, bottom), label in zip(sample.boxes, sample.labels, strict=True):
            colour = [255, 0, 0] if tiled.classes[label] == "red_disc" else [0, 0, 255]
            for x in (left + 3, right - 3):
                assert rgb[round((top + bottom) / 2), round(x)].tolist() == colour


def test_large_images_depth_and_partial_reviews_are_not_tiled(coco_file):
    with_depth = Dataset.load(coco_file)
    colour = with_depth.without_depth()
    partial = [replace(sample, unreviewed=frozenset({"square"})) for sample in colour.samples]
    for dataset, below in ((colour, 160), (with_depth, 320), (Dataset((), (*partial,)), 320)):
        assert with_mosaics(dataset, below).samples == dataset.samples

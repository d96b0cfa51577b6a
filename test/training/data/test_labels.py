import pytest
import torch

from rgbd_detector_training.data.batches import Targets
from rgbd_detector_training.data.class_matching import model_names
from rgbd_detector_training.data.labels import Vocabulary
from rgbd_detector_training.engine.losses import counted

ROOMS = ("bathtub", "bed", "bookshelf", "counter", "dresser", "night_stand", "toilet")
NYU = (*ROOMS, "table", "television", "monitor", "person")
VOC = ("bottle", "cow", "diningtable", "person", "tvmonitor")
VOCABULARY = Vocabulary([NYU, VOC])
COLUMNS = (*sorted((*NYU, "bottle", "cow")), "tvmonitor")


def named(mask):
    return {name for name, chosen in zip(COLUMNS, mask, strict=True) if chosen}


def test_voc_names_merge_with_nyu_names_and_stay_when_alone():
    assert VOCABULARY.classes == COLUMNS[:-1] == Vocabulary([VOC, NYU]).classes
    assert Vocabulary([VOC]).classes == VOC
    assert Vocabulary([VOC]).coverage(VOC).everywhere.all()
    assert Vocabulary([["television"], ["tvmonitor"]]).classes == ("television",)
    columns = [COLUMNS[column] for column in VOCABULARY.coverage(VOC).columns]
    assert columns == ["bottle", "cow", "table", "person", "tvmonitor"]


def test_a_class_counts_only_where_it_is_labelled_or_cannot_be():
    assert named(VOCABULARY.coverage(VOC).everywhere) == {"bottle", "cow", "person", "tvmonitor"}
    assert named(VOCABULARY.coverage(NYU).everywhere) == {*NYU, "cow"}
    assert named(VOCABULARY.coverage(["bed"]).everywhere) == {"bed"}
    assert named(VOCABULARY.coverage([]).everywhere) == set(VOCABULARY.classes)


def test_tvmonitor_supervises_the_larger_of_television_and_monitor():
    logits = torch.arange(13.0).flip(0).requires_grad_()
    VOCABULARY.widened(logits)[-1].backward()
    assert named([*logits.grad, 0]) == {"monitor"}
    assert named(~VOCABULARY.coverage(VOC).on_objects) == {"television", "monitor"}
    assert named(~VOCABULARY.coverage(NYU).on_objects) == {"tvmonitor"}


def test_a_cow_is_no_bed_and_a_difficult_object_counts_neither_way():
    cow, difficult, _ = boxes = torch.tensor([[0, 0, 1.0, 1], [2, 2, 3, 3], [4, 4, 5, 5]])
    _, everywhere, on_objects = VOCABULARY.coverage(VOC)
    targets = Targets(
        cow[None, None],
        None,
        difficult[None, None],
        everywhere[None],
        on_objects[None],
        0 * everywhere[None],
    )
    masks = counted(boxes[None], torch.zeros(1, 3, len(COLUMNS)), targets)[0]
    assert "bed" in named(masks[0])
    assert named(masks[1]) == set()
    assert named(masks[2]) == named(everywhere)


def supervised(vocabulary, labelled, **options):
    """The classes that are negative on the background, and those negative on labelled objects."""
    _, *masks = vocabulary.coverage(labelled, **options)
    return [
        {name for name, on in zip(vocabulary.classes, mask, strict=True) if on} for mask in masks
    ]


def test_cocos_couch_trains_as_sofa_and_its_tv_as_television():
    nyu, coco = ("monitor", "sofa", "table", "television"), ("couch", "dining_table", "tv")
    for sets in ([nyu, coco], [coco, nyu]):
        vocabulary = Vocabulary(sets)
        assert vocabulary.classes == nyu
        assert vocabulary.coverage(coco).columns.tolist() == [1, 2, 3]
        background, on_objects = supervised(vocabulary, coco)
        assert background == {"sofa", "television"}  # COCO leaves other tables without a box
        assert on_objects == {"sofa", "table", "television"}  # and calls monitors `tv`


@pytest.mark.parametrize(
    ("sets", "classes"),
    [
        ([["couch", "mug"]], ("couch", "mug")),
        ([["settee"], ["couch"]], ("settee",)),
        ([["sofa", "couch"], ["sofa"]], ("couch", "sofa")),
        ([["armchair"], ["chair"]], ("armchair", "chair")),
        ([["tvmonitor", "monitor"]], ("monitor", "tvmonitor")),
        ([["tvmonitor"], ["tv"]], ("tv",)),
    ],
)
def test_users_classes_keep_their_spelling_and_their_distinctions(sets, classes):
    assert Vocabulary(sets).classes == classes


def test_a_chair_is_not_trained_as_not_an_armchair():
    vocabulary = Vocabulary([["chair", "bed"], ["armchair"]])
    assert supervised(vocabulary, ["chair", "bed"]) == [{"bed", "chair"}] * 2
    assert supervised(vocabulary, ["armchair"]) == [{"armchair"}, {"armchair", "bed"}]


def test_an_unreviewed_class_is_not_background():
    vocabulary = Vocabulary([["cup", "drill"]])
    assert supervised(vocabulary, ["cup", "drill"], unreviewed={"cup"})[0] == {"drill"}


def test_a_checkpoint_from_before_synonyms_keeps_its_classes():
    vocabulary = Vocabulary([["sofa", "table"], ["couch", "diningtable"]], merge_synonyms=False)
    assert vocabulary.classes == ("couch", "sofa", "table")


def test_a_sets_classes_are_matched_to_a_models():
    model = ("chair", "monitor", "sofa", "television")
    assert model_names(["couch", "tvmonitor", "armchair", "drill"], model) == {
        "couch": ("sofa",),
        "tvmonitor": ("monitor", "television"),
        "armchair": (),
        "drill": (),
    }
    assert model_names(["chair"], ["armchair"]) == {"chair": ()}
    assert model_names(["people", "pedestrian"], ["person"]) == {
        "people": ("person",),
        "pedestrian": (),
    }
    assert model_names(["dining_table"], ["table"]) == {"dining_table": ()}
    assert model_names(["dining_table", "mug"], ["table", "cup"], partial_labels=True) == {
        "dining_table": ("table",),
        "mug": (),
    }
    assert model_names(["sofa"], ["couch"]) == {"sofa": ("couch",)}
    assert model_names(["sofa", "couch"], model) == {"sofa": ("sofa",), "couch": ()}

"""OWL-ViT's networks, tokenizer and files."""

import shutil

import numpy as np
import pytest
import torch

from rgbd_detector_ros import InputError
from rgbd_detector_ros.inference.engines import EngineChoice, compile_network
from rgbd_detector_ros.inference.owlvit import published
from rgbd_detector_ros.inference.owlvit.regions import Regions
from rgbd_detector_ros.inference.owlvit.text import TextEncoder, vocabulary_embeddings
from rgbd_detector_ros.inference.token_quantization import calibration_image, quantize_linear_layers
from rgbd_detector_ros.networks.owlvit import ImageNetwork, TextNetwork

RGB = calibration_image(64).flip(1).numpy()


@pytest.mark.parametrize(
    ("engine", "precision", "tolerance"),
    [
        ("torch", "fp32", 0.001),
        ("onnxruntime", "fp32", 0.001),
        ("openvino", "fp32", 0.001),
        ("openvino", "int8", 0.05),
    ],
)
@torch.no_grad()
def test_every_engine_gives_the_results_of_transformers(
    engine, precision, tolerance, tmp_path, monkeypatch
):
    """With small random weights."""
    transformers = pytest.importorskip("transformers")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    torch.manual_seed(0)
    layers = {
        "hidden_size": 128,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.OwlViTConfig(
        text_config=layers | {"vocab_size": 10},
        vision_config=layers | {"image_size": 64, "patch_size": 16},
        projection_dim=128,
    )
    model = transformers.OwlViTForObjectDetection(config).eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.reset_parameters()  # the config's own are so large that the heads saturate
    pixels = transformers.OwlViTImageProcessor(do_resize=False)(RGB[0], return_tensors="pt")
    tokens = torch.tensor([[1, 2, 3, 9], [1, 3, 4, 9]])
    expected = model(input_ids=tokens, **pixels)
    centres, sides = expected.pred_boxes[0].chunk(2, 1)

    network = ImageNetwork(model.state_dict())
    if precision == "int8":
        quantize_linear_layers(network.layers, lambda: network(calibration_image(64)))
    run = compile_network(lambda: network, RGB, "small", EngineChoice("cpu", engine, precision, 1))
    regions = Regions(**run(RGB))

    corners = torch.cat([centres - sides / 2, centres + sides / 2], 1)
    np.testing.assert_allclose(regions.boxes, corners, atol=tolerance / 10)
    logits = regions.logits(TextNetwork(model.state_dict())(tokens))
    np.testing.assert_allclose(logits, expected.logits[0], atol=tolerance)


def test_the_tokens_are_those_of_transformers():
    transformers = pytest.importorskip("transformers")
    vocabulary, merges = map(str, published.tokenizer_files())
    theirs, ours = transformers.CLIPTokenizer(vocabulary, merges), TextEncoder()
    for text in ("a Child's T-shirt", "M12 bolt, 3.5 mm", "café 杯子 ☕", "they're (red)"):
        assert ours.tokenize(text) == theirs(text)["input_ids"]


def test_new_words_are_embedded_as_the_vocabulary_was_and_only_once(tmp_path, monkeypatch):
    encoder = TextEncoder()
    stored = torch.stack([vocabulary_embeddings()[name] for name in ("cup", "mouse")])
    np.testing.assert_allclose(encoder.encode(["cup", "computer mouse"]), stored, atol=1e-3)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first = encoder.embed(["red mug", "cup"])
    monkeypatch.delattr(TextEncoder, "encode")
    assert torch.equal(TextEncoder().embed(["red mug", "cup"]), first)


def test_copied_files_are_checked_and_then_need_no_hub(tmp_path, monkeypatch):
    vocabulary, merges = published.tokenizer_files()
    (tmp_path / "model.safetensors").symlink_to(published.WEIGHTS.cached())
    shutil.copy(vocabulary, tmp_path / "vocab.json")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    with pytest.raises(published.UnavailableError, match="rgbd-detector prepare"):
        published.tokenizer_files()
    with pytest.raises(InputError, match=r"merges\.txt is missing"):
        published.keep(tmp_path)
    shutil.copy(merges, tmp_path / "merges.txt")
    kept = published.keep(tmp_path)
    assert published.WEIGHTS.cached() == kept
    assert {path.parent for path in published.tokenizer_files()} == {kept.parent}
    kept.unlink()  # 613 MB

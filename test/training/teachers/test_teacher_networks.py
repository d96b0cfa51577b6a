"""Our compiled SAM against transformers' own, with small random weights."""

import numpy as np
import pytest
import torch

pytest.importorskip("transformers")

import transformers

from rgbd_detector_ros.inference.token_quantization import calibration_image
from rgbd_detector_training.teachers.sam import Sam

RGB = calibration_image(64)[0].flip(0).numpy()


@torch.no_grad()
def test_sam_gives_the_mask_of_transformers_inside_the_box():
    torch.manual_seed(0)
    backbone = transformers.Sam2HieraDetConfig(
        hidden_size=8,
        blocks_per_stage=[1, 1, 1, 1],
        embed_dim_per_stage=[8, 16, 32, 64],
        window_size_per_stage=[8, 4, 2, 2],
        global_attention_blocks=[],
    )
    vision = transformers.Sam2VisionConfig(
        backbone_config=backbone,
        backbone_channel_list=[64, 32, 16, 8],
        backbone_feature_sizes=[[16, 16], [8, 8], [4, 4]],
        fpn_hidden_size=32,
    )
    config = transformers.Sam2Config(
        vision_config=vision,
        prompt_encoder_config={"hidden_size": 32, "image_size": 64},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2},
    )
    model = transformers.Sam2Model(config).eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            layer.reset_parameters()
    pixels = transformers.Sam2ImageProcessor(size={"height": 64, "width": 64})(RGB)["pixel_values"]
    box = (8, 16, 56, 60)
    logits = model(
        torch.as_tensor(pixels[0])[None],
        input_boxes=torch.tensor([[box]]).float(),
        multimask_output=False,
    ).pred_masks[0]
    whole = torch.nn.functional.interpolate(logits, (64, 64), mode="bilinear")[0, 0].numpy() > 0
    expected = np.zeros_like(whole)
    expected[16:60, 8:56] = whole[16:60, 8:56]
    assert 0.1 < expected[16:60, 8:56].mean() < 0.9

    (mask,) = Sam(model, int8=False, size=64).masks(RGB, [box])

    assert (mask != expected).sum() <= 2

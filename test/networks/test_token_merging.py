import pytest
import torch

from rgbd_detector_ros.networks.backbones.dinov2 import WIDTH, Block
from rgbd_detector_ros.networks.backbones.token_merging import TokenMerging


@pytest.mark.parametrize(("rows", "columns", "count"), [(4, 6, 8), (3, 5, 1), (11, 14, 69)])
def test_undoing_a_merge_at_once_restores_every_patch(rows, columns, count):
    torch.manual_seed(0)
    tokens = torch.randn(2, 1 + rows * columns, 8)
    merged, merge = TokenMerging(rows, columns, count)(tokens)
    assert merged.shape == (2, 1 + rows * columns - count, 8)
    torch.testing.assert_close(merge.undo(merged), tokens[:, 1:])
    sizes = merge.attention_bias.exp()[:, 0, 0, :, None]
    torch.testing.assert_close((sizes * merged).sum(1), tokens.sum(1), atol=1e-4, rtol=0)


def test_a_plain_wall_merges_without_changing_what_a_block_computes():
    torch.manual_seed(0)
    tokens, block = torch.randn(1, 1 + 4 * 6, WIDTH), Block()
    tokens[:, 1:13] = tokens[:, 1:2].clone()  # the upper two rows, with six black squares
    merged, merge = TokenMerging(4, 6, 6)(tokens)
    torch.testing.assert_close(
        merge.undo(block(merged, merge.attention_bias)), block(tokens)[:, 1:], atol=1e-4, rtol=0
    )

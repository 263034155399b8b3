"""Cases for the ops of object detectors, with torchvision's answers."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch
import torchvision
from case import Case, case, refused, sample, tensor
from torch import Tensor
from torchvision.models.detection import _utils, anchor_utils, roi_heads, rpn

WEIGHTS = [10.0, 10.0, 5.0, 5.0]


def cases() -> Iterator[Case]:
    for family in (pools, codes, grids, selections):
        yield from family()


def boxes(count: int) -> Tensor:
    corners = sample(count, 2, low=0, high=12)
    return torch.cat([corners, corners + sample(count, 2, low=1, high=9)], 1)


def space_to_depth(input: Tensor, factor: int) -> Tensor:
    offsets = itertools.product(range(factor), repeat=2)
    return torch.cat([input[..., y::factor, x::factor] for y, x in offsets], -3)


def pools() -> Iterator[Case]:
    inside = [[1, 0, 0, 13, 9], [0, 2.4, 1, 5, 7.6], [1, 3, 3, 3, 3], [0, 1, 0, 11, 8]]
    outside = [[0, -9, -3, 5, 30], [1, 40, 2, 50, 4], [0, 6, 6, 2, 2]]
    for rows, size in [(inside, [2, 3]), (inside[1:3] + outside, [3, 2])]:
        args = {"input": sample(2, 2, 5, 7), "boxes": tensor(rows), "output_size": size}
        yield case("roi_pool", torchvision.ops.roi_pool, **args, spatial_scale=0.5).with_gradients()
    for row in ([2, 0, 0, 1, 1], [0, 0, math.nan, 1, 1]):
        args = {"input": sample(2, 1, 2, 2), "boxes": tensor([row]), "output_size": [1, 1]}
        yield refused("roi_pool", **args, spatial_scale=1.0)
    for p, x in [(2.0, sample(1, 2, 4, 5)), (3.0, sample(2, 4, 5, low=0.5))]:
        yield case("F.lp_pool2d", input=x, norm_type=p, kernel_size=2, stride=1).with_gradients()
    yield refused("F.lp_pool2d", input=sample(1, 2, 2), norm_type=0.0, kernel_size=2, stride=1)
    yield case("space_to_depth", space_to_depth, input=sample(2, 2, 4, 2), factor=2)


def decoded(input: Tensor, references: Tensor, inclusive: bool = False) -> Tensor:
    last = tensor([0, 0, 1, 1]) * inclusive
    coder = _utils.BoxCoder(WEIGHTS)
    moved: Tensor = coder.decode_single(input.flatten(1), references.flatten(1) + last)
    return moved.reshape(input.shape) - last


def codes() -> Iterator[Case]:
    def encoded(input: Tensor, references: Tensor) -> Any:
        return _utils.BoxCoder(WEIGHTS).encode_single(input, references)

    yield case("encode_boxes", encoded, input=boxes(3), references=boxes(3)).with_gradients()
    for inclusive in (False, True):
        args = {"input": sample(3, 2, 4), "references": boxes(3)[:, None], "inclusive": inclusive}
        yield case("decode_boxes", decoded, **args).with_gradients()
    yield case("decode_boxes", decoded, input=tensor([[0, 0, 500, -9]]), references=boxes(1))
    yield refused("decode_boxes", input=sample(3, 5), references=boxes(3))
    yield case("clip_boxes", torchvision.ops.clip_boxes_to_image, boxes=boxes(5) - 3, size=[6, 9])


def anchors(input: Tensor, grid: list[int], stride: list[int]) -> Any:
    generator = anchor_utils.AnchorGenerator()
    generator.cell_anchors = [input]
    return generator.grid_anchors([grid], [stride])


def prior_boxes(grid: list[int], side: int, sizes: list[float], ratio: float) -> Any:
    """torchvision's, which has one size and one larger size for a grid, on a square image."""
    scales = [size / side for size in sizes]
    generator = anchor_utils.DefaultBoxGenerator([[ratio]], scales=scales, clip=False)
    centred = generator._grid_default_boxes([grid], [side, side])
    return torchvision.ops.box_convert(centred, "cxcywh", "xyxy")


def grids() -> Iterator[Case]:
    yield case("anchors", anchors, input=boxes(2), grid=[2, 3], stride=[16, 8])
    yield case("prior_boxes", prior_boxes, grid=[2, 3], side=300, sizes=[60.0, 111.0], ratio=2.0)


def select(input: Tensor, scores: Tensor, threshold: float, limit: int) -> Any:
    """Faster R-CNN's last step, given a background and the boxes as they are."""
    heads = roi_heads.RoIHeads(None, None, None, 1, 1, 1, 1, None, threshold, 0.3, limit)
    count, classes = scores.shape
    every = input.reshape(count, -1, 4).expand(count, classes, 4)
    heads.box_coder.decode = lambda *_: torch.cat([every[:, :1], every], 1)
    logits = torch.cat([1 - scores.sum(1, keepdim=True), scores], 1).log()
    found = heads.postprocess_detections(logits, None, [scores], [(99, 99)])
    return [found[0][0], found[1][0], found[2][0] - 1]


def proposals(input: Tensor, scores: Tensor, anchors: Tensor, min_size: float) -> Any:
    most = [{"training": count, "testing": count} for count in (18, 7)]
    network = rpn.RegionProposalNetwork(None, None, 1, 1, 1, 1, *most, nms_thresh=0.3)
    network.min_size = min_size
    logits, offsets = rpn.concat_box_prediction_layers([scores[None]], [input[None]])
    moved = decoded(offsets, anchors)
    found = network.filter_proposals(moved[None], logits, [(12, 15)], [len(anchors)])
    return [found[0][0], found[1][0].logit()]


def selections() -> Iterator[Case]:
    scores = (torch.randperm(36).reshape(12, 3) + 1) / 128
    for given, threshold, limit in [
        (boxes(12), 0.05, 99),
        (boxes(36).reshape(12, 3, 4), 0.01, 9),
        (boxes(12), 0.9, 99),
    ]:
        yield case(
            "select_boxes", select, input=given, scores=scores, threshold=threshold, limit=limit
        )
    yield refused("select_boxes", input=boxes(11), scores=scores, threshold=0.0, limit=1)
    args = {"input": sample(8, 3, 4), "scores": torch.randperm(24).reshape(2, 3, 4) / 16}
    yield case("proposals", proposals, **args, anchors=boxes(24), min_size=2.5)

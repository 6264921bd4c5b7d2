import collections
import dataclasses
import enum

import numpy as np
import pytest

import gradfuse as gf

Pair = collections.namedtuple("Pair", "left right")
Mode = enum.Enum("Mode", "FAST EXACT")


@dataclasses.dataclass(frozen=True, slots=True)
class Block:
    weight: gf.Variable
    settings: tuple


def nested():
    tied = gf.Variable(gf.tensor([1.0, 2.0]))
    settings = (Mode.EXACT, None, "é", -0.5, 3, True, gf.relu, gf.int8)
    return {"blocks": [Block(tied, settings), Pair(tied, gf.ones(1))]}


def test_leaves_are_named_by_path():
    paths = [path for path, _ in gf.tree.flatten_with_path(nested())]
    assert paths == ["blocks.0.weight", "blocks.1.left", "blocks.1.right"]


def test_a_tree_is_rebuilt_with_its_types_and_static_values():
    before = nested()
    leaves, structure = gf.tree.flatten(before)
    block, pair = gf.tree.unflatten(structure, leaves)["blocks"]
    assert (type(block), type(pair)) == (Block, Pair)
    assert block.settings == before["blocks"][0].settings
    assert block.weight.id == before["blocks"][0].weight.id
    with pytest.raises(gf.ShapeError, match="number of leaves"):
        gf.tree.unflatten(structure, leaves[1:])


def test_map_gives_tensors_and_in_objects_untrainable_variables():
    block, pair = gf.tree.map(gf.add, nested(), gf.tree.map(gf.square, nested()))["blocks"]
    assert isinstance(pair.left, gf.Tensor) and not block.weight.trainable
    assert block.weight.tolist() == [2, 6]
    with pytest.raises(gf.ShapeError, match="same lengths"):
        gf.tree.map(gf.add, [gf.ones(1)], (gf.ones(1),))


def test_a_clone_has_new_cells_and_keeps_ties():
    original = nested()
    block, pair = gf.clone(original)["blocks"]
    assert block.weight.id == pair.left.id != original["blocks"][0].weight.id


def test_an_array_is_no_leaf():
    with pytest.raises(gf.DTypeError, match="ndarray. Convert an array"):
        gf.tree.flatten([np.ones(2)])

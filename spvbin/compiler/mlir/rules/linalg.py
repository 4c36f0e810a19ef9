"""The linalg dialect. A named operation is checked as the `linalg.generic` that it is short for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, Variable
from spvbin.abi.memref import MemRefType
from spvbin.abi.syntax import MAX_RANK
from spvbin.abi.types import FloatType
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.structured import element_of, shape_of
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.constraints import compatible
from spvbin.compiler.mlir.linalg_bodies import definition_of
from spvbin.compiler.mlir.linalg_loops import STRUCTURED, loop_nest, rank_of, split_operands
from spvbin.compiler.mlir.rules.checker import Checker, RuleBook
from spvbin.compiler.mlir.signatures import counted
from spvbin.errors import SpvbinError

ArrayType = MemRefType | TensorType

rules = RuleBook("linalg")


@rules(*(name.removeprefix("linalg.") for name in STRUCTURED))
def _structured(check: Checker) -> None:
    op = check.op
    inputs, outputs = split_operands(op)
    if definition := definition_of(op.name, op.attributes):
        check.count("input", inputs, definition["inputs"])
        check.count("output", outputs, 1)
    elif not outputs and op.name != "linalg.generic":
        raise SpvbinError("it needs an output")
    _check_destinations(check, outputs)
    _check_maps(check, *loop_nest(op))
    check.count("block", op.blocks, 1)
    check.arguments(op.body, (element_of(operand.type) for operand in op.operands))
    check.yields(op.body, "linalg.yield", (element_of(output.type) for output in outputs))


def _check_destinations(check: Checker, outputs: Sequence[Value]) -> None:
    for output in outputs:
        if not isinstance(output.type, ArrayType):
            raise SpvbinError(f"an output must be a tensor or a memref, not {output.type}")
    if {TensorType, MemRefType} <= {operand.type.__class__ for operand in check.op.operands}:
        raise SpvbinError("it takes tensors or memrefs, but not both")
    check.match("its results", check.op.results, (value for value in outputs if isinstance(value.type, TensorType)))


def _check_maps(check: Checker, maps: Sequence[AffineMap], iterators: Sequence[str]) -> None:
    operands = check.op.operands
    if len(iterators) > MAX_RANK:
        raise SpvbinError(f"it has {len(iterators)} loops, past the limit of {MAX_RANK}")
    check.count("indexing map", maps, len(operands))
    for position, (map, operand) in enumerate(zip(maps, operands, strict=True)):
        if map.symbol_count or map.dim_count != len(iterators):
            raise SpvbinError(f"the map {map} must have {counted(len(iterators), 'dimension')} and no symbols")
        if len(map.results) != rank_of(operand.type):
            raise SpvbinError(f"operand {position} is indexed by {map}, which does not fit the rank of {operand.type}")
    sizes = _loop_sizes(maps, operands)
    if missing := [loop for loop in range(len(iterators)) if loop not in sizes]:
        raise SpvbinError(f"no operand gives the size of the loop d{missing[0]}; some map must have it as a result")
    for position, axis, index, size in _axes(maps, operands):
        reach = None if size is None or 0 in sizes.values() else _reach(index, sizes)
        if size is not None and reach and not 0 <= reach[0] <= reach[1] < size:
            place = f"dimension {axis} of operand {position}"
            raise SpvbinError(f"{index} runs from {reach[0]} to {reach[1]}, but {place} has the size {size}")


def _axes(maps: Sequence[AffineMap], operands: Sequence[Value]) -> Iterator[tuple[int, int, AffineExpr, int | None]]:
    """For each dimension of each operand: their positions, the index, and the size."""
    for position, (map, operand) in enumerate(zip(maps, operands, strict=True)):
        for axis, (index, size) in enumerate(zip(map.results, shape_of(operand.type), strict=True)):
            yield position, axis, index, size


def _loop_sizes(maps: Sequence[AffineMap], operands: Sequence[Value]) -> dict[int, int | None]:
    sizes: dict[int, int | None] = {}
    origins: dict[int, str] = {}
    for position, axis, index, size in _axes(maps, operands):
        if not isinstance(loop := index.atom, Variable):
            continue
        place = f"dimension {axis} of operand {position} has the size {size}"
        if sizes.get(loop.position) is None:
            sizes[loop.position], origins[loop.position] = size, place
        elif size not in (None, sizes[loop.position]):
            raise SpvbinError(f"the shapes disagree: {origins[loop.position]}, but {place}")
    return sizes


def _reach(index: AffineExpr, sizes: Mapping[int, int | None]) -> tuple[int, int] | None:
    """Two values that `index` takes. For a linear one they are the least and the greatest."""
    last = {loop: size - 1 for loop, size in sizes.items() if size}
    loops = {atom.position for atom in index.atoms() if isinstance(atom, Variable)}
    if not loops <= last.keys():
        return None

    def at(ends: set[int]) -> int:
        return int(index.evaluate(lambda loop: last[loop.position] if loop.position in ends else 0))

    try:
        rising = {loop for loop in loops if at({loop}) > at(set())}
        low, high = sorted([at(loops - rising), at(rising)])
    except ZeroDivisionError:
        raise SpvbinError(f"{index} divides by zero") from None
    return low, high


@rules("fill")
def _fill(check: Checker) -> None:
    if rank_of(type := check.op.source.type):
        raise SpvbinError(f"it fills with a scalar, not with {type}")


@rules("contract", "matmul", "batch_matmul", "batch_reduce_matmul")
def _product(check: Checker) -> None:
    for map in check.op.get("indexing_maps", ()):
        if None in (loops := map.projection) or len(set(loops)) != len(loops):
            raise SpvbinError(f"the results of {map} must be distinct dimensions")


@rules("yield")
def _yield(check: Checker) -> None:
    if check.parent and check.parent.name not in STRUCTURED:
        raise SpvbinError(f"it cannot end a region of {check.parent.name}")


@rules("index")
def _index(check: Checker) -> None:
    if not (owner := next((op for op in reversed(check.around.parents) if op.name in STRUCTURED), None)):
        raise SpvbinError("it must be inside the body of a linalg operation")
    if owner.operands and not 0 <= check.op["dim"] < (count := len(loop_nest(owner).iterators)):
        raise SpvbinError(f"there is no loop {check.op['dim']}, as the {owner.name} has {counted(count, 'loop')}")


@rules("softmax")
def _softmax(check: Checker) -> None:
    source, output = check.type("input"), check.type("output")
    _check_destinations(check, check["output"])
    if not isinstance(source, ArrayType) or not compatible(source.shape, output.shape):
        raise SpvbinError(f"{source} and {output} differ in shape")
    if source.element != output.element or not isinstance(source.element, FloatType):
        raise SpvbinError(f"{source} and {output} must hold floats of one type")
    if not 0 <= check.op["dimension"] < len(source.shape):
        raise SpvbinError(f"{source} has no dimension {check.op['dimension']}")


@rules("pack", "unpack")
def _pack(check: Checker) -> None:
    op, tiles = check.op, check.mixed("static_inner_tiles", "inner_tiles")
    plain, packed = (check.type(name) for name in ("source", "dest")[:: 1 if op.name == "linalg.pack" else -1])
    tiled, axes = op["inner_dims_pos"], range(len(plain.shape))
    order = check.static("outer_dims_perm") if op.get("outer_dims_perm") else axes
    check.count("tile size", tiles, len(tiled))
    if len(set(tiled)) != len(tiled) or not set(tiled) <= set(axes) or sorted(order) != list(axes):
        raise SpvbinError(f"inner_dims_pos and outer_dims_perm must be distinct dimensions of {plain}")
    if any(tile is not None and tile < 1 for tile in tiles):
        raise SpvbinError("a tile's size must be positive")
    outer = list(plain.shape)
    for axis, tile in zip(tiled, tiles, strict=True):
        size = plain.shape[axis]
        if size and tile and size % tile and op.name == "linalg.pack" and not check["padding_value"]:
            raise SpvbinError(f"tiles of {tile} do not divide the size {size}, so it needs a padding_value")
        outer[axis] = None if size is None or tile is None else -(-size // tile)
    wanted = TensorType((*(outer[axis] for axis in order), *tiles), plain.element)
    if packed.element != wanted.element or not compatible(packed.shape, wanted.shape):
        raise SpvbinError(f"the packed tensor must be {wanted}, not {packed}")
    for padding in check.values.get("padding_value", ()):
        check.match("its padding", [padding], [plain.element])

"""Type rules for the instructions that a signature cannot describe: memory, composites, matrices and calls."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from spvbin.builder.arguments import BoundArgument, InstructionCall
from spvbin.builder.declarations import TypesAndConstants
from spvbin.builder.draft import literal_bits
from spvbin.builder.functions import Function
from spvbin.builder.rules.signatures import Rule, expect, mismatch, signature_rules, value_of
from spvbin.builder.values import Type, Value
from spvbin.errors import SpvbinError

RULES: dict[str, Rule] = {}
_READ_ONLY = ("Input", "UniformConstant", "PushConstant")


def _rule(*opnames: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(opnames, rule))
        return rule

    return register


def _typed(builder: TypesAndConstants, call: InstructionCall, argument: BoundArgument, kind: str) -> Type:
    found = value_of(builder, call, argument).type
    if found.kind != kind:
        raise mismatch(call, argument.name, "an integer" if kind == "int" else f"a {kind}", found)
    return found


def _walk(type: Type, indexes: Iterable[int]) -> Type:
    for index in indexes:
        type = type.part(index)
    return type


@_rule("OpLoad")
def _load(builder: TypesAndConstants, call: InstructionCall) -> Type | None:
    type = signature_rules()["OpLoad"](builder, call)
    if type and type.is_unsized:
        raise SpvbinError(f"OpLoad cannot read all of {type}, whose size is not fixed; use access_chain")
    return type


@_rule("OpStore")
def _store(builder: TypesAndConstants, call: InstructionCall) -> None:
    signature_rules()["OpStore"](builder, call)
    if (storage_class := call.ids()[0].value.type.storage_class) in _READ_ONLY:
        raise SpvbinError(f"OpStore cannot write to {storage_class} memory")


@_rule("OpAccessChain", "OpInBoundsAccessChain", "OpPtrAccessChain", "OpInBoundsPtrAccessChain")
def _access_chain(builder: TypesAndConstants, call: InstructionCall) -> Type:
    base, *indexes = call.ids()
    pointer = _typed(builder, call, base, "pointer")
    type = pointer.element
    for argument in indexes:
        if isinstance(argument.value, str):
            argument.value = type.member_position(argument.value)
        _typed(builder, call, argument, "int")
        if argument.name == "element":
            continue
        if (argument.value.constant or 0) < 0 and not builder.draft.needs.kernel:
            raise mismatch(call, "an index", "0 or more", argument.value.constant)
        if type.kind == "struct" and argument.value.constant is None:
            raise SpvbinError(f"{call.opname}: an index into {type} must be a constant")
        type = type.part(argument.value.constant if type.kind == "struct" else 0)
    given = call.result_type
    if given and given.kind == "pointer" and (given.element, given.storage_class) == (type, pointer.storage_class):
        return given
    return builder.pointer_type(type, pointer.fields["storage_class"])


@_rule("OpArrayLength")
def _array_length(builder: TypesAndConstants, call: InstructionCall) -> Type:
    struct = _typed(builder, call, call.ids()[0], "pointer").element
    if struct.kind != "struct" or _walk(struct, call.values("array_member")).kind != "runtime_array":
        raise mismatch(call, "the member", "the runtime array that ends a struct", struct)
    return call.result_type or builder.u32


@_rule("OpCopyMemory")
def _copy_memory(builder: TypesAndConstants, call: InstructionCall) -> None:
    target, source = (value_of(builder, call, argument).type for argument in call.ids()[:2])
    if not (target.storage_class and source.storage_class):
        raise mismatch(call, "target and source", "pointers", f"{target} and {source}")
    if target.kind == source.kind == "pointer" and target.element is not source.element:
        raise mismatch(call, "source", f"a pointer to {target.element}", source)
    if call.find("memory_access_2"):
        builder.draft.needs.at_least((1, 4), "OpCopyMemory with two memory operands")


@_rule("OpCompositeExtract")
def _extract(builder: TypesAndConstants, call: InstructionCall) -> Type:
    if not call.values("indexes"):
        raise SpvbinError(f"{call.opname} needs at least one index")
    return _walk(value_of(builder, call, call.ids()[-1]).type, call.values("indexes"))


@_rule("OpCompositeInsert")
def _insert(builder: TypesAndConstants, call: InstructionCall) -> Type:
    part, composite = call.ids()
    expect(builder, call, part, _extract(builder, call) or builder.void)
    return value_of(builder, call, composite).type


@_rule("OpCompositeConstruct")
def _construct(builder: TypesAndConstants, call: InstructionCall) -> Type | None:
    type, arguments = call.result_type, call.ids()
    if not type or (type.kind == "array" and type.count is None):
        return type
    if type.kind == "vector":
        parts = [value_of(builder, call, argument, type.scalar).type for argument in arguments]
        if stray := next((part for part in parts if part.scalar is not type.scalar), None):
            raise mismatch(call, "each constituent", f"{type.scalar} or a vector of it", stray)
        wanted, found = type.lanes, sum(part.lanes for part in parts)
    else:
        parts = type.parts() if type.scalar is type else [type.scalar]
        for argument, part in zip(arguments, parts, strict=False):
            expect(builder, call, argument, part)
        wanted, found = len(parts), len(arguments)
    if found != wanted:
        raise SpvbinError(f"{call.opname}: {type} has {wanted} constituents, but {found} were given")
    return type


@_rule("OpVectorShuffle")
def _shuffle(builder: TypesAndConstants, call: InstructionCall) -> Type:
    first, second = (_typed(builder, call, argument, "vector") for argument in call.ids())
    if first.scalar is not second.scalar:
        raise mismatch(call, "vector_2", f"a vector of {first.scalar}", second)
    components = call.values("components")
    for component in components:
        if component not in range(first.lanes + second.lanes) and component != 0xFFFFFFFF:
            raise mismatch(call, "each component", f"less than {first.lanes + second.lanes}", component)
    return builder.vector_type(first.scalar, len(components))


@_rule("OpSelect")
def _select(builder: TypesAndConstants, call: InstructionCall) -> Type:
    condition, *objects = call.ids()
    known = next((one.value.type for one in objects if isinstance(one.value, Value)), call.result_type)
    type = known or value_of(builder, call, objects[0]).type
    for argument in objects:
        expect(builder, call, argument, type)
    found = value_of(builder, call, condition).type
    if found.scalar.kind != "bool" or found.lanes not in (1, type.lanes):
        raise mismatch(call, "condition", f"a boolean, or one for each component of {type}", found)
    if found.lanes != type.lanes or type.kind in ("struct", "array", "matrix"):
        builder.draft.needs.at_least((1, 4), f"OpSelect of {type} by one boolean")
    return type


@_rule("OpBitcast")
def _bitcast(builder: TypesAndConstants, call: InstructionCall) -> Type | None:
    source, target = value_of(builder, call, call.ids()[0]).type, call.result_type
    if target and not (source.storage_class or target.storage_class):
        bits = source.width * source.lanes
        if not bits or bits != target.width * target.lanes:
            raise SpvbinError(f"OpBitcast needs numbers with as many bits in all, not {source} and {target}")
    return target


@_rule("OpTranspose")
def _transpose(builder: TypesAndConstants, call: InstructionCall) -> Type:
    matrix = _typed(builder, call, call.ids()[0], "matrix")
    column = builder.vector_type(matrix.element.scalar, matrix.fields["column_count"])
    return builder.matrix_type(column, matrix.element.lanes)


@_rule("OpMatrixTimesVector")
def _matrix_times_vector(builder: TypesAndConstants, call: InstructionCall) -> Type:
    matrix = _typed(builder, call, call.ids()[0], "matrix")
    expect(builder, call, call.ids()[1], builder.vector_type(matrix.element.scalar, matrix.fields["column_count"]))
    return matrix.element


@_rule("OpVectorTimesMatrix")
def _vector_times_matrix(builder: TypesAndConstants, call: InstructionCall) -> Type:
    matrix = _typed(builder, call, call.ids()[1], "matrix")
    expect(builder, call, call.ids()[0], matrix.element)
    return builder.vector_type(matrix.element.scalar, matrix.fields["column_count"])


@_rule("OpMatrixTimesMatrix")
def _matrix_times_matrix(builder: TypesAndConstants, call: InstructionCall) -> Type:
    left, right = (_typed(builder, call, argument, "matrix") for argument in call.ids())
    if (right.element.scalar, right.element.lanes) != (left.element.scalar, left.count):
        raise mismatch(call, "right_matrix", f"a matrix of {left.element.scalar} with {left.count} rows", right)
    return builder.matrix_type(left.element, right.fields["column_count"])


@_rule("OpOuterProduct")
def _outer_product(builder: TypesAndConstants, call: InstructionCall) -> Type:
    column, row = (_typed(builder, call, argument, "vector") for argument in call.ids())
    if row.scalar is not column.scalar:
        raise mismatch(call, "vector_2", f"a vector of {column.scalar}", row)
    return builder.matrix_type(column, row.lanes)


@_rule("OpFunctionCall")
def _call(builder: TypesAndConstants, call: InstructionCall) -> Type:
    callee, *arguments = call.ids()
    function = callee.value
    if not isinstance(function, Function):
        raise mismatch(call, "function", "a function", repr(function))
    if len(arguments) != len(function.parameters):
        raise SpvbinError(f"{function} takes {len(function.parameters)} arguments, but {len(arguments)} were given")
    for position, (argument, parameter) in enumerate(zip(arguments, function.parameters, strict=True)):
        argument.name = f"argument {position} of {function}"
        expect(builder, call, argument, parameter.type)
    return function.return_type


@_rule("OpBranchConditional")
def _branch_conditional(builder: TypesAndConstants, call: InstructionCall) -> None:
    expect(builder, call, call.ids()[0], builder.boolean)
    if len(call.values("branch_weights")) not in (0, 2):
        raise SpvbinError("OpBranchConditional takes two branch weights or none")


@_rule("OpSwitch")
def _switch(builder: TypesAndConstants, call: InstructionCall) -> None:
    selector = _typed(builder, call, call.ids()[0], "int")
    for argument in call.arguments[2::2]:
        argument.value = literal_bits(selector, argument.value)

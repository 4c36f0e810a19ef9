"""The linalg dialect."""

from __future__ import annotations

from collections.abc import Iterable

from spvbin.abi.types import Type
from spvbin.compiler.ir.core import Region, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.structured import element_of
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.declared_attributes import convert, read_custom, spell_generic
from spvbin.compiler.mlir.format_elements import AttributeDictionary, Directive, Inference, OperationLine, read_region
from spvbin.compiler.mlir.linalg_bodies import build_body, definition_of
from spvbin.compiler.mlir.operation_state import OperationState
from spvbin.compiler.mlir.parser import Parser, normalized
from spvbin.compiler.mlir.signatures import OperationParts, counted, dialect
from spvbin.compiler.mlir.spelling import commas, spell
from spvbin.errors import SpvbinError, located

_ARRAYS = 'custom<Arrays>("ins", $inputs) custom<Arrays>("outs", $outputs)'
_NAMED = f"attr-dict {_ARRAYS} custom<LateAttributes>() custom<Results>() custom<ImpliedBody>()"
_MAPS = "(`indexing_maps` `=` $indexing_maps^)?"
_MOVE = 'custom<Arrays>("ins", $input) custom<Arrays>("outs", $init) custom<TensorResults>($init) custom<ImpliedBody>()'

FORMATS = {
    **{
        name: f"{_MAPS} {_NAMED}" if any(argument[0] == "indexing_maps" for argument in row["arguments"]) else _NAMED
        for name, row in dialect("linalg").rows.items()
        if "definition" in row
    },
    "linalg.broadcast": f"{_MOVE} `dimensions` `=` $dimensions attr-dict",
    "linalg.elementwise": f"`kind` `=` custom<FullAttribute>($kind) {_MAPS} {_NAMED}",
    "linalg.generic": f"custom<Traits>() {_ARRAYS} custom<LateAttributes>() $region custom<Results>()",
    "linalg.map": """custom<Payload>() custom<Arrays>("ins", $inputs) custom<Arrays>("outs", $init)
        custom<TensorResults>($init) attr-dict custom<Body>()""",
    "linalg.reduce": """custom<Payload>() custom<Arrays>("ins", $inputs) custom<Arrays>("outs", $inits)
        custom<TensorResults>($inits) `dimensions` `=` $dimensions attr-dict custom<Body>()""",
    "linalg.transpose": f"{_MOVE} `permutation` `=` $permutation attr-dict",
    "linalg.yield": "$values attr-dict (`:` type($values)^)?",
}


class Arrays(Directive):
    """`ins(%a, %b : type, type)`, which is left out when there are none."""

    def read(self, parser: Parser, state: OperationState) -> None:
        keyword, name = self.names
        start, state.types[name] = parser.location, []
        if parser.accept(keyword):
            parser.expect("(")
            if uses := parser.uses():
                parser.expect(":")
                state.uses[name], state.types[name] = uses, parser.separated(parser.type)
            parser.expect(")")
        # Where the generic form has no segments, the number of operands must tell which are the outputs.
        wanted = {"input": 1, "init": 1, "inits": len(state.uses.get("inputs", ()))}.get(name)
        if wanted is not None and len(state.uses[name]) != wanted:
            raise parser.error(f"expected {keyword}(...) with {counted(wanted, 'operand')}", start)

    def write(self, line: OperationLine) -> None:
        keyword, name = self.names
        if line.parts[name]:
            line.add(f"{keyword}({line.values(name)} : {commas(line.parts.types(name))})")


class Traits(Directive):
    """The attributes of a `linalg.generic`, which may be an alias. Here iterator types are strings."""

    def spells(self, parts: OperationParts) -> Iterable[str]:
        return parts.op.attributes

    def read(self, parser: Parser, state: OperationState) -> None:
        if not parser.peek("#"):
            parser.attributes(state.signature, state.attributes)
            return
        declared = state.signature.attributes
        with located(parser.location):
            for name, value in convert("dictionary", parser.attribute()).items():
                state.attributes[name] = convert(declared[name].kind, value) if name in declared else value

    def write(self, line: OperationLine) -> None:
        iterators = spell(line.op["iterator_types"])
        line.add(line.printer.attributes(line.op, ["iterator_types"], iterator_types=iterators))


class LateAttributes(Inference):
    """A second dictionary, after the operands. It is written as a part of the first."""

    def read(self, parser: Parser, state: OperationState) -> None:
        if state.signature.name != "linalg.generic":
            AttributeDictionary("").read(parser, state)
        elif parser.accept("attrs"):
            parser.expect("=")
            parser.attributes(state.signature, state.attributes)


class FullAttribute(Directive):
    """An attribute as a dictionary would have it."""

    def read(self, parser: Parser, state: OperationState) -> None:
        state.attributes[self.names[0]] = read_custom(parser, state.signature.attributes[self.names[0]].kind)

    def write(self, line: OperationLine) -> None:
        line.add(spell_generic(line.parts.signature.attributes[self.names[0]].kind, line.op[self.names[0]]))


class TensorResults(Inference):
    """There is a result for each output that is a tensor."""

    def read(self, parser: Parser, state: OperationState) -> None:
        types = state.types[self.names[0]]
        state.types["result"] = [t for t in types if isinstance(t, TensorType) or str(t).startswith("tensor")]


def _argument_types(state: OperationState) -> list[Type]:
    return [element_of(type) for name in state.uses for type in state.types[name]]


def _set_body(state: OperationState, region: Region) -> None:
    state.regions[state.signature.regions[0].name] = [region]


class ImpliedBody(Inference):
    def read(self, parser: Parser, state: OperationState) -> None:
        signature, types = state.signature, _argument_types(state)
        attributes = {each.name: each.default for each in signature.attributes.values() if each.default}
        definition = definition_of(signature.name, attributes := attributes | state.attributes)
        if len(types) != (count := definition["inputs"]) + 1:
            raise SpvbinError(f"{signature.name} takes {counted(count, 'input')} and 1 output")
        try:
            _set_body(state, build_body(definition["body"], types, attributes, state.location))
        except SpvbinError as error:
            raise SpvbinError(f"{signature.name}: {error}") from None


class Payload(Inference):
    """`{ arith.addf }`, which is short for a body of that one operation. It is written in full."""

    def read(self, parser: Parser, state: OperationState) -> None:
        if not parser.accept("{"):
            return
        emit = Emitter(parser.location)
        with located(emit.location):
            op = emit.op(parser.name("an operation"))
            signature = parser.signature(op.name)
            if signature and (signature.has_segments or signature.regions or signature.successors):
                raise SpvbinError(f"{op.name} needs a body that is written in full")
        if parser.peek("{"):
            parser.attributes(signature, op.attributes)
        parser.expect("}")
        if signature:
            normalized(op, signature)
        _set_body(state, [emit.block])


class Body(Directive):
    """`(%in: f32, %out: f32) {...}`, unless a payload came before."""

    def read(self, parser: Parser, state: OperationState) -> None:
        types, is_map = _argument_types(state), state.signature.name == "linalg.map"
        if state.regions:
            [[[block]]] = state.regions.values()
            arguments = block.arguments = [Value(type) for type in types]
            payload = block.terminator
            payload.operands = arguments[:-1] if is_map else arguments[-1:] + arguments[:-1]
            payload.set_results(Value(type) for type in types[-1:])
            Emitter(payload.location, block).op("linalg.yield", payload.results)
            return

        state.entry = parser.enclosed("()", parser.located_argument)
        region = read_region(parser, state)
        if is_map and len(region[0].arguments) == len(types) - 1:  # Before MLIR 22, the output had no argument.
            region[0].arguments.append(Value(types[-1]))
        _set_body(state, region)

    def write(self, line: OperationLine) -> None:
        line.add(f"({commas(map(line.printer.argument, line.op.body.arguments))})")
        line.entry_named = True
        line.region(line.op.regions[0])

"""The gpu dialect."""

from __future__ import annotations

from spvbin.abi.types import INDEX, Type
from spvbin.compiler.mlir.constraints import ASYNC_TOKEN
from spvbin.compiler.mlir.declared_attributes import read_custom
from spvbin.compiler.mlir.format_elements import Directive, OperationLine
from spvbin.compiler.mlir.operation_state import NamedArgument, OperationState, Use
from spvbin.compiler.mlir.parser import Parser
from spvbin.compiler.mlir.signatures import OperationParts
from spvbin.compiler.mlir.spelling import commas, spell
from spvbin.compiler.mlir.syntax.common import read_assignments, read_decorated, spell_assignments, spell_decorated

FORMATS = {
    "gpu.func": """$sym_name custom<FunctionSignature>() custom<Attributions>() (`kernel` $gpu.kernel^)?
        attr-dict-with-keyword $body""",
    "gpu.launch": """custom<AsyncDependencies>($asyncToken, $asyncDependencies) custom<LaunchGrid>()
        (`dynamic_shared_memory_size` $dynamicSharedMemorySize^)? (`module` `(` $module^ `)`)?
        (`function` `(` $function^ `)`)? custom<Attributions>() $body attr-dict""",
    "gpu.warp_execute_on_lane_0": """`(` $laneid `)` `[` $warp_size `]` (`args` `(` $args^ `:` type($args) `)`)?
        custom<Results>() $warpRegion attr-dict""",
}


class Attributions(Directive):
    """`workgroup(%a: type) private(%b: type)`: memory that becomes the last arguments of the body."""

    spelled = ("workgroup_attributions", "workgroup_attrib_attrs", "private_attrib_attrs")

    def read(self, parser: Parser, state: OperationState) -> None:
        for space in ("workgroup", "private"):
            if parser.accept(space):
                arguments, dictionaries = read_decorated(parser, parser.argument)
                state.entry += arguments
                if dictionaries:
                    state.attributes[f"{space}_attrib_attrs"] = dictionaries
                if space == "workgroup":
                    state.attributes["workgroup_attributions"] = len(arguments)

    def write(self, line: OperationLine) -> None:
        op = line.op
        memory, count = op.body.arguments[first_attribution(line.parts) :], op.get("workgroup_attributions", 0)
        for space, values in (("workgroup", memory[:count]), ("private", memory[count:])):
            if values:
                line.add(
                    space + spell_decorated(map(line.printer.argument, values), op.get(f"{space}_attrib_attrs", ()))
                )


def first_attribution(parts: OperationParts) -> int:
    """How many arguments come before the attributions, in the body of a function or a launch."""
    if parts.op.name == "gpu.func":
        return len(parts.op["function_type"].inputs)
    return 18 if parts["clusterSizeX"] else 12


class LaunchGrid(Directive):
    """`blocks(%x, %y, %z) in (%a = %0, %b = %1, %c = %2)`, and the same for clusters and threads."""

    # Each level's keyword and operands, and where the body has its ids and its sizes.
    levels = (("clusters", "clusterSize", 12, 15), ("blocks", "gridSize", 0, 6), ("threads", "blockSize", 3, 9))

    def read(self, parser: Parser, state: OperationState) -> None:
        entry: dict[int, NamedArgument] = {}
        for keyword, operand, ids_at, sizes_at in self.levels[0 if parser.peek("clusters") else 1 :]:
            start = parser.location
            parser.expect(keyword)
            ids = parser.enclosed("()", parser.new_name)
            parser.expect("in")
            sizes, uses = read_assignments(parser)
            if len(ids) != 3 or len(sizes) != 3:
                raise parser.error(f"{keyword} needs three ids and three sizes", start)
            state.uses |= {operand + axis: [use] for axis, use in zip("XYZ", uses, strict=True)}
            entry |= dict([*enumerate(ids, ids_at), *enumerate(sizes, sizes_at)])
        state.entry = [entry[position]._replace(type=INDEX) for position in sorted(entry)]

    def write(self, line: OperationLine) -> None:
        arguments = line.op.body.arguments
        for keyword, operand, ids_at, sizes_at in self.levels:
            if values := [value for axis in "XYZ" for value in line.parts[operand + axis]]:
                line.add(f"{keyword}({line.printer.values(arguments[ids_at : ids_at + 3])}) in")
                line.add(spell_assignments(line, arguments[sizes_at:], values))
        line.entry_named = True


class AsyncDependencies(Directive):
    """`async [%token]`."""

    def read(self, parser: Parser, state: OperationState) -> None:
        token, dependencies = self.names
        state.types[token] = [ASYNC_TOKEN] if parser.accept("async") else []
        state.uses[dependencies] = parser.enclosed("[]", parser.use) if parser.peek("[") else []

    def write(self, line: OperationLine) -> None:
        token, dependencies = self.names
        line.add(
            "async" if line.parts[token] else "", f"[{line.values(dependencies)}]" if line.parts[dependencies] else ""
        )


class AllReduceOperation(Directive):
    def read(self, parser: Parser, state: OperationState) -> None:
        if parser.peek_word():
            state.attributes["op"] = read_custom(parser, state.signature.attributes["op"].kind)

    def write(self, line: OperationLine) -> None:
        line.add(line.op.get("op", ""))


class LaunchDimType(Directive):
    """`: i32`, which is left out for an index."""

    def read(self, parser: Parser, state: OperationState) -> None:
        type = parser.type() if parser.accept(":") else INDEX
        state.types |= {name: [type] * len(state.uses[name]) for name in self.names}

    def write(self, line: OperationLine) -> None:
        if (type := line.parts.type(self.names[0])) != INDEX:
            line.add(f": {type}")


class LaunchFuncOperands(Directive):
    """`args(%a : type, %b : type)`."""

    def read(self, parser: Parser, state: OperationState) -> None:
        def operand() -> tuple[Use, Type]:
            use = parser.use()
            parser.expect(":")
            return use, parser.type()

        pairs = parser.introduced("args", operand)
        state.uses[self.names[0]] = [use for use, _ in pairs]
        state.types[self.names[0]] = [type for _, type in pairs]

    def write(self, line: OperationLine) -> None:
        if values := line.parts[self.names[0]]:
            line.add(f"args({commas(f'{line.printer.value(value)} : {value.type}' for value in values)})")


class OffloadingHandler(Directive):
    def read(self, parser: Parser, state: OperationState) -> None:
        if parser.peek("<"):
            with parser.angled():
                state.attributes[self.names[0]] = parser.attribute()

    def write(self, line: OperationLine) -> None:
        if handler := line.op.get(self.names[0]):
            line.add(f"<{spell(handler)}>")

"""Reads any type or attribute, and the aliases that name them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from spvbin.abi.affine import AffineMap
from spvbin.abi.memref import Strided
from spvbin.abi.scanner import MAX_NESTING
from spvbin.abi.syntax import TypeReader
from spvbin.abi.types import FloatType, IntegerType, ScalarType, Type
from spvbin.compiler.ir.attributes import Constant, DialectAttribute, SymbolRef, Verbatim
from spvbin.compiler.ir.types import FunctionType, OpaqueType, TensorType
from spvbin.compiler.mlir import constants, spirv_attributes
from spvbin.compiler.mlir.literals import to_integer, unescape
from spvbin.compiler.mlir.spelling import DenseArray, commas, spell
from spvbin.errors import Source, located
from spvbin.grammar.tables import suggestion

T = TypeVar("T")

MAX_ALIAS_CHARACTERS = 1_000_000
"""How much text the aliases inside one alias may stand for. Each level of them can double it."""

_STRING = re.compile(r'"((?:[^"\\\n]++|\\.)*+)"')
_SIGIL_NAME = re.compile(r"[#!]([\w$.-]+)(?=(<)?)", re.ASCII)
_BRACKET = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|->|[][(){}<>"]')
_PLAIN_TYPE = re.compile(r"(?:memref|vector)<[\w?]+>|[if][0-9]+(?![\w$.])", re.ASCII)
_SPLIT_MARKER = "// -----"  # Each part of a test file may define an alias anew.
_RENAMED = {
    "bufferization.to_memref": "bufferization.to_buffer",
    "tensor.pack": "linalg.pack",
    "tensor.unpack": "linalg.unpack",
}
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class _Alias(NamedTuple):
    value: Any
    characters: int
    depth: int
    offset: int


class Reader(TypeReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.resources: dict[str, str] | None = None
        self.structs: dict[str, Any] = {}
        """The identified structs of the spirv dialect, by name."""
        self.open_structs: dict[str, Any] = {}
        """Those whose members are being read."""
        self._plain_types: dict[str, Type] = {}
        self._aliases: dict[str, _Alias] = {}
        self._aliased_characters = self._deepest = 0

    def string(self) -> str:
        start = self.location
        if not (found := self.match(_STRING)):
            raise self.error("this string does not end on its line") if self.peek('"') else self.expected("a string")
        with located(start):
            return unescape(found[1])

    def name(self, what: str = "a name") -> str:
        """A word, which may be in quotes."""
        return self.string() if self.peek('"') else self.word(what)

    def symbol(self) -> str:
        self.expect("@")
        return self.name("the name of a symbol")

    def balanced(self, opener: str) -> str:
        """Pass over a pair of brackets, and return the text between them."""
        if not self.peek(opener):
            raise self.expected(f"'{opener}'")
        closers: list[str] = []
        for found in _BRACKET.finditer(self.text, self.offset):
            if (token := found[0]) in _CLOSERS:
                closers.append(_CLOSERS[token])
            elif len(token) == 1 and token != closers.pop():
                break
            if not closers:
                inside = self.text[self.offset + 1 : found.start()]
                self.move_to(found.end())
                return inside
        raise self.error(f"this '{opener}' is never closed")

    def introduced(self, keyword: str, item: Callable[[], T]) -> list[T]:
        """`keyword(items)`, which may be left out."""
        return self.enclosed("()", item) if self.accept(keyword) else []

    def define_alias(self) -> None:
        """`#name = attribute` or `!name = type`."""
        start = self.location
        if not (found := self.match(_SIGIL_NAME)) or "." in found[1]:
            raise self.error("expected the name of an alias, which has no dot", start)
        earlier = self._aliases.get(found[0])
        if earlier and self.text.find(_SPLIT_MARKER, earlier.offset, start.offset) < 0:
            raise self.error(f"{found[0]} is already defined", start)
        self.expect("=")
        self._aliased_characters = self._deepest = 0
        value = self.type() if found[0][0] == "!" else self._delimited_attribute()
        if self._aliased_characters > MAX_ALIAS_CHARACTERS:
            raise self.error(f"this alias expands past the limit of {MAX_ALIAS_CHARACTERS} characters", start)
        characters = self.offset - start.offset + self._aliased_characters
        self._aliases[found[0]] = _Alias(value, characters, self._deepest, start.offset)

    def nested(self) -> Any:
        self._deepest = max(self._deepest, self._depth + 1)
        return super().nested()

    def _sigil(self, spirv: Callable[[Reader, str], Any], other: Callable[[str, str], Any]) -> Any:
        """What follows `#` or `!`: an alias, or something of a dialect."""
        start = self.location
        if not (found := self.match(_SIGIL_NAME)):
            raise self.expected("the name of an alias or a dialect")
        dialect, dot, mnemonic = found[1].partition(".")
        if dialect in ("spirv", "spv") and dot:
            with located(start):
                return spirv(self, mnemonic)
        if found[2] or dot:
            return other(found[1], self.balanced("<").strip() if found[2] else "")
        if not (alias := self._aliases.get(found[0])):
            raise self.error(f"{found[0]} is not defined{suggestion(found[0], self._aliases)}", start)
        self._aliased_characters += alias.characters
        self._deepest = max(self._deepest, self._depth + alias.depth)
        if self._depth + alias.depth > MAX_NESTING:
            raise self.error(f"this is nested deeper than the limit of {MAX_NESTING}", start)
        return alias.value

    def type(self) -> Type:
        if not (found := _PLAIN_TYPE.match(self.text, self.offset)):
            return self._type()
        if found[0] not in self._plain_types:
            self._plain_types[found[0]] = self._type()
        self.move_to(found.end())
        return self._plain_types[found[0]]

    def types(self) -> list[Type]:
        return self.enclosed("()", self.type)

    def result_types(self) -> list[Type]:
        """What follows an arrow: one type, or a list in parentheses."""
        return self.types() if self.peek("(") else [self.type()]

    def function_type(self) -> FunctionType:
        inputs = self.types()
        self.expect("->")
        return FunctionType(tuple(inputs), tuple(self.result_types()))

    def _type(self) -> Type:
        if self.peek("("):
            return self.function_type()
        if self.peek("!"):
            found: Type = self._sigil(_spirv_type, lambda name, body: OpaqueType(f"!{name}<{body}>".removesuffix("<>")))
            return found
        if self.accept("none"):
            return OpaqueType("none")
        if self.accept("tuple"):
            return OpaqueType(f"tuple<{commas(self.enclosed('<>', self.type))}>")
        if self.accept("complex"):
            with self.angled():
                return OpaqueType(f"complex<{self._scalar_type()}>")
        if self.accept("tensor"):
            with self.angled():
                return self._tensor_type()
        return super().type()

    def _scalar_type(self) -> ScalarType:
        start, type = self.location, self.type()
        if not isinstance(type, ScalarType):
            raise self.error(f"expected a scalar type, found {type}", start)
        return type

    def _unranked(self) -> bool:
        return bool(self.peek("*") and self.match(re.compile(r"\*\s*x")))

    def _tensor_type(self) -> Type:
        if self._unranked():
            return OpaqueType(f"tensor<*x{self.type()}>")
        type = TensorType(self.shape(), self.type())
        return OpaqueType(f"{str(type)[:-1]}, {spell(self.attribute())}>") if self.accept(",") else type

    def _memref_type(self) -> Type:
        if not self._unranked():
            return super()._memref_type()
        parts = [self.type(), self.memref_attribute() if self.accept(",") else "0"]
        return OpaqueType(f"memref<*x{commas(part for part in parts if part != '0')}>")

    def _vector_type(self) -> Type:
        if not (scalable := self.match(re.compile(r"(?:[0-9]+x)*+\[[0-9]+\]x(?:[0-9]+x|\[[0-9]+\]x)*+"))):
            return super()._vector_type()
        return OpaqueType(f"vector<{scalable[0]}{self._scalar_type()}>")

    def memref_attribute(self) -> Strided | AffineMap | str:
        if self.text[self.offset : self.offset + 1] not in '#"{':
            return super().memref_attribute()
        match self.attribute():
            case Strided() | AffineMap() as layout:
                return layout
            case Constant(IntegerType() as type, (bits,)):
                return str(to_integer(bits, type))
            case space:
                return spell(space)

    def attribute(self) -> Any:
        """An attribute for which no kind is declared."""
        first, word = self.text[self.offset : self.offset + 1], self.peek_word()
        if first == "#":
            return self._sigil(spirv_attributes.read, _dialect_attribute)
        if first == "-" or first.isdigit():
            return constants.number(self)
        if word in _WORDS:
            return _WORDS[self.word()]
        rule = _RULES.get(word or first)
        if not (rule or word or first in ("!", "(")):
            raise self.expected("an attribute")
        return rule(self) if rule else self.type()

    def _delimited_attribute(self) -> Any:
        """An attribute where a colon after it can only begin its type."""
        value = self.attribute()
        if isinstance(value, str | DialectAttribute | Verbatim) and self.accept(":"):
            return Verbatim(spell(value), self.type())
        return value

    def dictionary(self, convert: Callable[[str, Any], Any] = lambda _, value: value) -> dict[str, Any]:
        entries: dict[str, Any] = {}

        def entry() -> None:
            start, name = self.location, current_name(self.name("the name of an attribute"))
            if name in entries or not name:
                raise self.error(f"the attribute {name!r} is given twice" if name else "a name cannot be empty", start)
            value = self._delimited_attribute() if self.accept("=") else True
            with located(start):
                entries[name] = convert(name, value)

        self.enclosed("{}", entry)
        return entries

    def _array(self) -> tuple[Any, ...]:
        return tuple(self.enclosed("[]", self._delimited_attribute))

    def _dense_array(self) -> Any:
        start = self.offset
        self.expect("array", "<")
        type = self._scalar_type()
        numbers = self.separated(lambda: constants.number(self, type)) if self.accept(":") else []
        end = self.offset + 1
        self.expect(">")
        if isinstance(type, FloatType) or type.width not in (8, 16, 32, 64):
            return Verbatim(self.text[start:end])
        return DenseArray.of((to_integer(n.bits[0], type) for n in numbers if isinstance(n, Constant)), str(type))

    def _symbol_path(self) -> SymbolRef:
        path = [self.symbol()]
        while self.accept("::"):
            path.append(self.symbol())
        return SymbolRef(tuple(path))

    def _verbatim(self) -> Verbatim:
        text = self.word()
        for opener in {"loc": "(", "distinct": "[<", "sparse": "<"}[text]:
            text += opener + self.balanced(opener) + _CLOSERS[opener]
        return Verbatim(text, self.type() if text.startswith("sparse") and self.accept(":") else None)

    def skip_location(self) -> None:
        """Messages point into the text that was read, so a `loc(...)` is of no use."""
        if self.accept("loc"):
            self.balanced("(")


_WORDS = {"true": True, "false": False, "unit": True}
_RULES: dict[str, Callable[[Reader], Any]] = {
    '"': Reader.string,
    "@": Reader._symbol_path,
    "[": Reader._array,
    "{": Reader.dictionary,
    "affine_map": Reader.affine_map,
    "affine_set": Reader.affine_set,
    "array": Reader._dense_array,
    "strided": Reader.strided,
    **dict.fromkeys(["dense", "dense_resource"], constants.dense),
    **dict.fromkeys(["distinct", "loc", "sparse"], Reader._verbatim),
}


def current_name(name: str) -> str:
    """The spirv dialect's prefix was once `spv`, and a few operations have changed only their names."""
    return f"spirv.{name[4:]}" if name.startswith("spv.") else _RENAMED.get(name, name)


def _dialect_attribute(name: str, body: str) -> DialectAttribute:
    if "." not in name and (found := re.fullmatch(r"(\w+)<(.*)>", body, re.DOTALL)):  # `#a<b<c>>` is `#a.b<c>`.
        return DialectAttribute(f"{name}.{found[1]}", found[2].strip())
    return DialectAttribute(name, body)


def _spirv_type(reader: Reader, mnemonic: str) -> Type:
    from spvbin.compiler.mlir.spirv_types import read

    return read(reader, mnemonic)

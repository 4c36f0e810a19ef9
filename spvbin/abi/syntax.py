"""Reads the types and affine maps of the ABI. The compiler's MLIR parser extends this with all the rest."""

from __future__ import annotations

import re
from collections.abc import Callable

from spvbin.abi.affine import AffineMap, IntegerSet
from spvbin.abi.expr import AffineExpr, Variable, dim, symbol, total
from spvbin.abi.memref import MemRefType, Strided
from spvbin.abi.scanner import MAX_NESTING, Scanner
from spvbin.abi.types import INDEX, FloatType, IntegerType, ScalarType, Type, VectorType
from spvbin.errors import located

MAX_RANK = 32

_SCALAR = re.compile(r"(?:([su]?)i([0-9]{1,7})|[bt]?f(4|6|8|16|32|64|80|128)(E\dM\d\w*)?)(?![\w$.])", re.ASCII)
_SIZE = re.compile(r"(\?|[0-9]{1,18})\s*x")
_SPACE = re.compile(r"(#\w+\.\w+)\s*<\s*(\w+)\s*>")


class TypeReader(Scanner):
    def type(self) -> Type:
        if self.accept("index"):
            return INDEX
        if found := self.match(_SCALAR):
            return IntegerType(int(found[2]), found[1]) if found[2] else FloatType(int(found[3]), found[0])
        rule = {"vector": self._vector_type, "memref": self._memref_type}.get(keyword := self.peek_word())
        if not rule:
            raise self.expected("a type")
        self.expect(keyword)
        with self.angled():
            return rule()

    def shape(self) -> tuple[int | None, ...]:
        """`4x?x`, up to the element type."""
        sizes: list[int | None] = []
        while found := self.match(_SIZE):
            sizes.append(None if found[1] == "?" else int(found[1]))
            if len(sizes) > MAX_RANK:
                raise self.error(f"a shape has at most {MAX_RANK} dimensions")
        return tuple(sizes)

    def _vector_type(self) -> Type:
        start, shape = self.location, self.shape()
        if self.peek("["):
            raise self.error("scalable vectors are not supported: SPIR-V vectors have a fixed length")
        if not all(shape):
            raise self.error("a vector's sizes are static and positive", start)
        start, element = self.location, self.type()
        if not isinstance(element, ScalarType):
            raise self.error(f"a vector holds scalars, not {element}", start)
        return VectorType(tuple(size for size in shape if size), element)

    def _memref_type(self) -> Type:
        shape, element = self.shape(), self.type()
        strided, maps, space, rank = None, list[AffineMap](), "", len(shape)
        while not space and self.accept(","):
            start = self.location
            match self.memref_attribute():
                case str() as spelling:
                    space = "" if spelling == "0" else spelling
                case Strided() as layout if not strided and not maps:
                    if len(layout.strides) != rank:
                        raise self.error(f"expected {rank} strides, found {len(layout.strides)}", start)
                    strided = layout
                case AffineMap() as layout if not strided:
                    if layout.dim_count != rank:
                        raise self.error(f"expected a map of {rank} dimensions, found {layout.dim_count}", start)
                    rank = len(layout.results)
                    if layout != AffineMap.identity(rank):
                        maps.append(layout)
                case _:
                    raise self.error("a strided layout cannot be combined with another layout", start)
        return MemRefType(shape, element, strided, tuple(maps), space)

    def memref_attribute(self) -> Strided | AffineMap | str:
        """A layout, or the spelling of a memory space."""
        if self.peek("strided") or self.peek("offset"):
            return self.strided()
        if self.peek("affine_map") or self.peek("("):
            return self.affine_map()
        if found := self.match(_SPACE):
            return f"{found[1]}<{found[2]}>"
        if not self.peek_integer():
            raise self.expected("a layout or a memory space")
        number = self.integer()
        if self.accept(":"):
            self.type()
        return str(number)

    def strided(self) -> Strided:
        def number() -> int | None:
            return None if self.accept("?") else self.integer()

        if self.accept("offset"):  # The spelling before MLIR 16.
            self.expect(":")
            offset = number()
            self.expect(",", "strides", ":")
            return Strided(tuple(self.enclosed("[]", number)), offset)
        self.expect("strided", "<")
        strides, offset = self.enclosed("[]", number), 0
        if self.accept(","):
            self.expect("offset", ":")
            offset = number()
        self.expect(">")
        return Strided(tuple(strides), offset)

    def affine_map(self) -> AffineMap:
        if self.accept("affine_map"):
            with self.angled():
                return self.affine_map()
        dim_count, symbol_count, variable = self._affine_header()
        self.expect("->")
        return AffineMap(dim_count, symbol_count, tuple(self.enclosed("()", lambda: self.affine_expr(variable))))

    def affine_set(self) -> IntegerSet:
        self.expect("affine_set", "<")
        dim_count, symbol_count, variable = self._affine_header()

        def constraint() -> tuple[AffineExpr, bool]:
            left = self.affine_expr(variable)
            relation = next((relation for relation in (">=", "<=", "==") if self.accept(relation)), None)
            if not relation:
                raise self.expected("'>=', '<=' or '=='")
            difference = left - self.affine_expr(variable)
            return -difference if relation == "<=" else difference, relation == "=="

        self.expect(":")
        constraints = self.enclosed("()", constraint)
        self.expect(">")
        results = tuple(expr for expr, _ in constraints)
        return IntegerSet(AffineMap(dim_count, symbol_count, results), tuple(equal for _, equal in constraints))

    def _affine_header(self) -> tuple[int, int, Callable[[], AffineExpr]]:
        """Read `(dims)[symbols]`; return how many of each, and a rule that reads one of them."""
        start = self.location
        dims = self.enclosed("()", self.word)
        symbols = self.enclosed("[]", self.word) if self.peek("[") else []
        known = {name: dim(at) for at, name in enumerate(dims)} | {name: symbol(at) for at, name in enumerate(symbols)}
        if len(known) != len(dims) + len(symbols):
            raise self.error("a dimension or symbol is named twice", start)

        def variable() -> AffineExpr:
            if self.peek_word() not in known:
                raise self.expected("a dimension, a symbol or an integer")
            return known[self.word()]

        return len(dims), len(symbols), variable

    def affine_expr(self, variable: Callable[[], AffineExpr]) -> AffineExpr:
        """An expression whose dimensions and symbols `variable` reads."""
        with located(self.location):
            terms = [self._affine_term(variable)]
            while (negated := self.accept("-")) or self.accept("+"):
                term = self._affine_term(variable)
                terms.append(-term if negated else term)
            return total(terms)

    def _affine_term(self, variable: Callable[[], AffineExpr]) -> AffineExpr:
        left = self._affine_factor(variable)
        for _ in range(MAX_NESTING):
            start = self.location
            operator = next((name for name in ("*", "floordiv", "ceildiv", "mod") if self.accept(name)), None)
            if not operator:
                return left
            right = self._affine_factor(variable)
            if _has_dims(right) and (operator != "*" or _has_dims(left)):
                side = "one side" if operator == "*" else "the right side"
                raise self.error(f"this is not affine: {side} of {operator} must be a constant or a symbol", start)
            with located(start):
                left = left * right if operator == "*" else left.divide(operator, right)
        raise self.error(f"a term has at most {MAX_NESTING} factors")

    def _affine_factor(self, variable: Callable[[], AffineExpr]) -> AffineExpr:
        if self.peek_integer():
            start, number = self.location, self.integer()
            if not -(2**63) <= number < 2**63:
                raise self.error("this constant does not fit in 64 bits", start)
            return AffineExpr.of(number)
        with self.nested():
            if self.accept("-"):
                return -self._affine_factor(variable)
            if not self.accept("("):
                return variable()
            inner = self.affine_expr(variable)
            self.expect(")")
            return inner


def _has_dims(expr: AffineExpr) -> bool:
    return any(isinstance(atom, Variable) and atom.kind == "d" for atom in expr.atoms())

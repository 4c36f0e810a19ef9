"""The C functions of one kernel: those on plain numbers, and those that call Vulkan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from spvbin.abi.integers import IntegerExpr
from spvbin.host.embedding import computed, templates
from spvbin.host.embedding.c.spelling import array, literal
from spvbin.host.embedding.definitions import MAX_SETS
from spvbin.host.embedding.expressions import ExpressionWriter
from spvbin.host.embedding.kernel_plan import COMMENTS, KernelPlan
from spvbin.host.embedding.names import NameTable, stem, unreserved
from spvbin.host.interface import descriptor_type_of

_GROUPS = "const uint32_t groups[3]"
_PRIVATE = ("bindings", "counts", "order")


class CKernelWriter:
    def __init__(self, prefix: str, plan: KernelPlan, expressions: ExpressionWriter) -> None:
        self._prefix, self._plan, self._expressions = prefix, plan, expressions
        self._variables = plan.variables("push->", "(int64_t){}")
        self._push = f"{prefix}_{plan.push.name}" if plan.push else ""
        self._inputs = {"push": f"const {self._push} *push"} if plan.push else {}
        self._inputs |= {name: f"int32_t {name}" for name in plan.parameters.values()}
        self._start_inputs = self._inputs | ({"groups": _GROUPS} if plan.takes_groups else {})
        stored = (f"cursor->image_sizes_[{at}]" for at in range(len(plan.parameters)))
        self._stored_inputs = [*["&cursor->push"] * bool(plan.push), *stored]

    def plain_functions(self) -> Iterator[str]:
        plan = self._plan
        if plan.groups:
            axes = (self._expressions.call("clamp", self._value(count)) for count in plan.steps[0].counts)
            yield self._function("groups", "void", plan.groups, ["uint32_t groups[3]"], _stores("groups", axes))
        if plan.accepts:
            conditions = " && ".join(f"{self._value(one.condition)} != 0" for one in plan.checks(on_best_grid=False))
            yield self._function("accepts", "int", plan.accepts, [_GROUPS], ["(void)groups;", f"return {conditions};"])
        if plan.compute:
            yield self._compute(plan.compute)
        for name, sizes in plan.shapes.items():
            body = _stores("shape", map(self._value, sizes))
            yield self._function("shape", "void", name, [f"int64_t shape[{len(sizes)}]"], body)
        for name, _, size in plan.sizes:
            yield self._function("size", "uint64_t", name, [], [f"return (uint64_t)({self._value(size)});"])
        yield self._refusal()
        if not plan.takes_groups:
            yield self._counts()
        yield self._fill(
            "c/cursor.h",
            tables="\n\n".join(self._tables()),
            cursor_arguments=" ".join(f"{one}," for one in self._stored_inputs),
            clamped_count=self._expressions.call("clamp", "counts[axis]"),
            store_image_sizes="\n    ".join(_stores("cursor.image_sizes_", plan.parameters.values())),
        )

    def vulkan_functions(self) -> str:
        plan, kernel, scope = self._plan, self._plan.kernel, NameTable(ignore_case=False)
        members, rows, types = {}, [], Counter[str]()
        for one in kernel.bindings:
            assert one.slot
            name, type = unreserved(scope.claim(stem(one.name, "arg"))), descriptor_type_of(one)
            members[one.slot] = name, "Buffer" if type == "STORAGE_BUFFER" else "Image"
            place = f"offsetof({self._name('buffers')}, {name})"
            rows.append(f"{{{one.slot[0]}u, {one.slot[1]}u, VK_DESCRIPTOR_TYPE_{type}, {place}}},")
            types[type] += 1
        if (set_count := max((set + 1 for set, _ in members), default=0)) > MAX_SETS:
            return f"/* No device binds {set_count} descriptor sets, so no functions call Vulkan. */"

        flags, mapped = scope.claim("flags"), scope.claim("mapped_flags")
        arguments = ", ".join(self._stored_inputs)
        needed = {members[slot][0]: f"{self._prefix}_{name}({arguments})" for name, slot, _ in plan.sizes}
        needed |= {members[kernel.constants.slot][0]: f"{kernel.constants.size_bytes}u"} if kernel.constants else {}
        needed |= {flags: f"{4 * len(plan.flag_offsets)}u"} if plan.flag_offsets else {}
        refusals = ["cursor->refusal", *(f"program->buffers.{name}.range < {size}" for name, size in needed.items())]
        refusals += [f"!program->buffers.{mapped}"] if plan.flag_offsets else []
        return self._fill(
            "c/vulkan.h",
            buffer_members="\n    ".join(f"struct VkDescriptor{kind}Info {name};" for name, kind in members.values()),
            flags_member=flags,
            mapped_member=mapped,
            scratch_member=members[kernel.scratch.slot][0] if kernel.scratch else "",
            binding_rows="\n    ".join(rows),
            binding_count=len(rows),
            set_count=set_count,
            pool_sizes=", ".join(f"{{VK_DESCRIPTOR_TYPE_{type}, {count}}}" for type, count in types.items()),
            refusals="\n        || ".join(refusals),
            more_parameters="".join(f", {one}" for one in self._start_inputs.values()),
        )

    def _name(self, key: str) -> str:
        name = f"{self._prefix}_{self._plan.names[key.lower()]}" + "_" * (key in _PRIVATE)
        return name.upper() if key.isupper() else name

    def _fill(self, path: str, **texts: object) -> str:
        texts |= self._plan.template_values | {"push": self._push, "arguments": ", ".join(self._start_inputs)}
        texts["parameters"] = ", ".join(self._start_inputs.values()) or "void"
        return templates.fill(path, self._plan.features, texts, self._name)

    def _value(self, expr: IntegerExpr) -> str:
        return self._expressions.value(expr, self._variables)

    def _function(self, kind: str, result: str, name: str, more: Sequence[str], body: Iterable[str]) -> str:
        parameters = ", ".join([*self._inputs.values(), *more]) or "void"
        head = f"/* {COMMENTS[kind]} */\nstatic inline {result} {self._prefix}_{name}({parameters}) {{"
        return "\n    ".join([head, *(f"(void){one};" for one in self._inputs), *body]) + "\n}"

    def _refusal(self) -> str:
        plan = self._plan
        checks = plan.checks(on_best_grid=not plan.takes_groups)
        body = ["(void)groups;"] * plan.takes_groups
        body += [f"if ({self._value(holds)} == 0) return {literal(message)};" for holds, message in checks]
        more = [_GROUPS] * plan.takes_groups
        return self._function("refusal", "const char*", plan.names["refusal"], more, [*body, "return NULL;"])

    def _counts(self) -> str:
        body = ["switch (step) {"]
        for counts, rows in self._plan.rows_by_counts().items():
            body += [f"case {row}:" for row in rows]
            body += [f"    {line}" for line in [*_stores("counts", map(self._value, counts)), "break;"]]
        more = ["int step", "int64_t counts[3]"]
        return self._function("counts", "void", f"{self._plan.names['counts']}_", more, [*body, "default: break;", "}"])

    def _tables(self) -> Iterator[str]:
        plan = self._plan
        rows = (
            f"{{{self._name(row.kind.upper())}, {row.number}, {row.partner}, {row.barrier:d}}}," for row in plan.steps
        )
        yield array(self._name("step"), self._name("steps"), rows)
        yield array("char *const", self._name("entry_points"), (f"{literal(name)}," for name in plan.entry_points))
        if plan.failures:
            rows = (f"{text}," for text in ["NULL", *map(literal, plan.failures)])
            yield f"/* {COMMENTS['failures']} */\n{array('char *const', self._name('failures'), rows)}"
        for key, numbers in plan.number_tables.items():
            yield array("uint32_t", self._name(key), (f"{number}u," for number in numbers))

    def _compute(self, function: computed.ComputeFunction) -> str:
        inputs = [f"{self._push} *push", *(f"double {name}" for name in function.doubles.values())]
        head = f"/* {computed.COMMENT} */\nstatic inline void {self._prefix}_{function.name}({', '.join(inputs)}) {{"
        formulas = function.formulas.items()
        lines = (f"push->{to} = (float){function.spelled(one, computed.C, 'push->')};" for to, one in formulas)
        return "\n    ".join([f"#include <math.h>\n{head}", *lines]) + "\n}"


def _stores(array: str, values: Iterable[str]) -> list[str]:
    return [f"{array}[{at}] = {value};" for at, value in enumerate(values)]

"""The Rust functions of one kernel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from spvbin.abi.integers import IntegerExpr
from spvbin.host.embedding import computed, templates
from spvbin.host.embedding.expressions import ExpressionWriter
from spvbin.host.embedding.kernel_plan import COMMENTS, KernelPlan, StepRow
from spvbin.host.embedding.rust.spelling import array, c_string, string, type_name

_GROUPS = "groups: [u32; 3]"


class RustKernelWriter:
    def __init__(self, plan: KernelPlan, expressions: ExpressionWriter) -> None:
        self._plan, self._expressions = plan, expressions
        self._variables = plan.variables("push.", "({} as i64)")
        self._push = type_name(plan.push.name) if plan.push else ""
        self._inputs = {"push": f"push: &{self._push}"} if plan.push else {}
        self._inputs |= {name: f"{name}: i32" for name in plan.parameters.values()}

    def functions(self) -> Iterator[str]:
        plan = self._plan
        if plan.groups:
            axes = (self._expressions.call("clamp", self._value(count)) for count in plan.steps[0].counts)
            yield self._function("groups", plan.groups, [], "[u32; 3]", [f"[{', '.join(axes)}]"])
        if plan.accepts:
            conditions = " && ".join(f"{self._value(one.condition)} != 0" for one in plan.checks(on_best_grid=False))
            yield self._function("accepts", plan.accepts, [_GROUPS], "bool", [conditions])
        if plan.compute:
            yield self._compute(plan.compute)
        for name, sizes in plan.shapes.items():
            yield self._function("shape", name, [], f"[i64; {len(sizes)}]", [self._values(sizes)])
        for name, _, size in plan.sizes:
            yield self._function("size", name, [], "u64", [f"i64::unsigned_abs({self._value(size)})"])
        yield self._refusal()
        if not plan.takes_groups:
            yield self._counts()
        yield self._cursor()

    def _cursor(self) -> str:
        plan = self._plan
        inputs = self._inputs | ({"groups": _GROUPS} if plan.takes_groups else {})
        stored = [*["&self.push"] * bool(plan.push), *(f"self.image_sizes[{at}]" for at in range(len(plan.parameters)))]
        texts = plan.template_values | {
            "tables": "\n\n".join(self._tables()),
            "push": self._push,
            "parameters": ", ".join(inputs.values()),
            "arguments": ", ".join(inputs),
            "cursor_arguments": " ".join(f"{one}," for one in stored),
            "image_sizes": ", ".join(plan.parameters.values()),
            "clamped_count": self._expressions.call("clamp", "count"),
        }
        return templates.fill("rust/cursor.rs", plan.features, texts, self._name)

    def _name(self, key: str) -> str:
        """The key's capitals tell whether it is a constant, a type or a function."""
        name = self._plan.names[key.lower()]
        return name.upper() if key.isupper() else name if key.islower() else type_name(name)

    def _value(self, expr: IntegerExpr) -> str:
        return self._expressions.value(expr, self._variables)

    def _values(self, exprs: Iterable[IntegerExpr]) -> str:
        return f"[{', '.join(map(self._value, exprs))}]"

    def _function(self, kind: str, name: str, more: Sequence[str], result: str, body: Iterable[str]) -> str:
        parameters, visibility = ", ".join([*self._inputs.values(), *more]), "" if kind == "counts" else "pub "
        head = f"/// {COMMENTS[kind]}\n{visibility}fn {name}({parameters}) -> {result} {{"
        return "\n    ".join([head, *body]) + "\n}"

    def _refusal(self) -> str:
        plan = self._plan
        checks = plan.checks(on_best_grid=not plan.takes_groups)
        body = [f"if {self._value(holds)} == 0 {{ return Some({string(message)}); }}" for holds, message in checks]
        more = [_GROUPS] * plan.takes_groups
        return self._function("refusal", plan.names["refusal"], more, "Option<&'static str>", [*body, "None"])

    def _counts(self) -> str:
        arms = (
            f"    {' | '.join(map(str, rows))} => {self._values([*counts, 0, 0][:3])},"
            for counts, rows in self._plan.rows_by_counts().items()
        )
        body = ["match step {", *arms, "    _ => [0; 3],", "}"]
        return self._function("counts", self._name("counts"), ["step: usize"], "[i64; 3]", body)

    def _tables(self) -> Iterator[str]:
        plan, step = self._plan, self._name("Step")
        rows = (f"{step}::{type_name(row.kind)} {{ {_fields(row)} }}," for row in plan.steps)
        yield array(self._name("steps"), step, len(plan.steps), rows)
        names = [f"{c_string(name)}," for name in plan.entry_points]
        yield array(self._name("entry_points"), "&[u8]", len(names), names)
        if plan.failures:
            texts = ["None,", *(f"Some({string(message)})," for message in plan.failures)]
            yield f"/// {COMMENTS['failures']}\n{array(self._name('failures'), 'Option<&str>', len(texts), texts)}"
        for key, numbers in plan.number_tables.items():
            yield array(self._name(key), "u32", len(numbers), (f"{number}," for number in numbers))

    def _compute(self, function: computed.ComputeFunction) -> str:
        inputs = [f"push: &mut {self._push}", *(f"{name}: f64" for name in function.doubles.values())]
        head = f"/// {computed.COMMENT}\npub fn {function.name}({', '.join(inputs)}) {{"
        formulas = function.formulas.items()
        lines = (f"push.{to} = {function.spelled(one, computed.RUST, 'push.')} as f32;" for to, one in formulas)
        return "\n    ".join([head, *lines]) + "\n}"


def _fields(row: StepRow) -> str:
    if row.kind == "dispatch":
        return f"entry: {row.number}, barrier: {str(row.barrier).lower()}"
    return f"{'flag' if row.kind.endswith('while') else 'counter'}: {row.number}, partner: {row.partner}"

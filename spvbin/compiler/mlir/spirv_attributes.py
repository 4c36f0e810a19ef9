"""The spirv dialect's attributes that have parts. Each is a `DialectAttribute`, whose `fields` are plain values:

| Attribute | Keys of `fields`; one in brackets may be absent |
| --- | --- |
| `#spirv.entry_point_abi` | [`workgroup_size`: three ints], [`subgroup_size`], [`target_width`] |
| `#spirv.interface_var_abi` | `descriptor_set`, `binding`, [`storage_class`: a name] |
| `#spirv.vce` | `version`: (major, minor), `capabilities` and `extensions`: tuples of the grammar's names |
| `#spirv.target_env` | those of `vce`, `limits`: the fields of `resource_limits`, [`api`], [`vendor`] |
| `#spirv.resource_limits` | whichever are given, such as `subgroup_size` or `max_compute_workgroup_size` |
| `#spirv.linkage_attributes` | `linkage_name`, `linkage_type`: a name |
| `#spirv.cache_control_load_intel` | `cache_level`, `load_cache_control`: a name; and the same with `store` |

Any other has none. An enumerant, such as `#spirv.storage_class<Image>`, has its name as the `body`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from spvbin import grammar
from spvbin.abi.types import IntegerType
from spvbin.compiler.ir.attributes import Constant, DialectAttribute
from spvbin.compiler.mlir.literals import quote
from spvbin.compiler.mlir.signatures import spirv_enum
from spvbin.compiler.mlir.spelling import commas, spell
from spvbin.errors import SpvbinError, located
from spvbin.grammar.tables import suggestion

if TYPE_CHECKING:
    from spvbin.compiler.mlir.reader import Reader

Fields = dict[str, Any]


def vce(version: tuple[int, int], capabilities: tuple[str, ...], extensions: tuple[str, ...]) -> DialectAttribute:
    body = f"v{version[0]}.{version[1]}, [{commas(capabilities)}], [{commas(extensions)}]"
    names, number = grammar.kind("Capability").names, spirv_enum("capability").number
    capabilities = tuple(names[number(name)] for name in capabilities)  # MLIR spells a few in its own way.
    fields = {"version": version, "capabilities": capabilities, "extensions": extensions}
    return DialectAttribute("spirv.vce", body, fields)


def linkage_attributes(linkage_name: str, linkage_type: str) -> DialectAttribute:
    body = f"linkage_name = {quote(linkage_name)}, linkage_type = <{linkage_type}>"
    fields = {"linkage_name": linkage_name, "linkage_type": linkage_type}
    return DialectAttribute("spirv.linkage_attributes", body, fields)


def cache_control(access: str, level: int, control: str) -> DialectAttribute:
    """`access` is `load` or `store`."""
    key = f"{access}_cache_control"
    body = f"cache_level = {level}, {key} = {control}"
    return DialectAttribute(f"spirv.cache_control_{access}_intel", body, {"cache_level": level, key: control})


def read(reader: Reader, mnemonic: str) -> DialectAttribute:
    """What follows `#spirv.MNEMONIC`."""
    if mnemonic not in _RULES:
        return DialectAttribute(f"spirv.{mnemonic}", reader.balanced("<").strip())
    with reader.angled():
        return _RULES[mnemonic](reader)


def enumerant(reader: Reader, mnemonic: str) -> Any:
    """A value of one of the dialect's enumerations, with or without quotes."""
    with located(reader.location):
        return spirv_enum(mnemonic).parse(reader.name())


def _struct(reader: Reader, rules: Mapping[str, Callable[[Reader], Any]]) -> Fields:
    """`key = value, ...` in any order."""
    fields: Fields = {}

    def entry() -> None:
        start, key = reader.location, reader.word()
        if key not in rules or key in fields:
            hint = suggestion(key, rules) or f"; the keys are {commas(rules)}"
            raise reader.error(f"{key} is given twice" if key in fields else f"there is no {key} here{hint}", start)
        reader.expect("=")
        fields[key] = rules[key](reader)

    if not reader.peek(">"):
        reader.separated(entry)
    return fields


def _attribute(mnemonic: str, fields: Fields) -> DialectAttribute:
    def text(value: Any) -> str:
        return f"[{commas(map(text, value))}]" if isinstance(value, tuple) else spell(value)

    return DialectAttribute(f"spirv.{mnemonic}", commas(f"{k} = {text(v)}" for k, v in fields.items()), fields)


def _natural(reader: Reader) -> int:
    start, value = reader.location, reader.attribute()
    if not (isinstance(value, Constant) and isinstance(value.type, IntegerType) and 0 <= value.value < 1 << 32):
        raise reader.error("expected an integer from 0 to 4294967295", start)
    return int(value.value)


def _naturals(reader: Reader) -> tuple[int, ...]:
    return tuple(reader.enclosed("[]", lambda: _natural(reader)))


def _attributes(reader: Reader) -> tuple[Any, ...]:
    return tuple(reader.enclosed("[]", reader.attribute))


def _entry_point_abi(reader: Reader) -> DialectAttribute:
    fields = _struct(reader, {"workgroup_size": _naturals, "subgroup_size": _natural, "target_width": _natural})
    if len(size := fields.get("workgroup_size", (1, 1, 1))) != 3 or 0 in size:
        raise SpvbinError(f"workgroup_size needs three positive sizes, not {list(size)}")
    return _attribute("entry_point_abi", fields)


def _interface_var_abi(reader: Reader) -> DialectAttribute:
    start, slot = reader.location, reader.enclosed("()", lambda: _natural(reader))
    if len(slot) != 2:
        raise reader.error("expected (set, binding)", start)
    fields: Fields = {"descriptor_set": slot[0], "binding": slot[1]}
    body = f"({commas(slot)})"
    if reader.accept(","):
        fields["storage_class"] = enumerant(reader, "storage_class")
        body += f", {fields['storage_class']}"
    return DialectAttribute("spirv.interface_var_abi", body, fields)


def _vce(reader: Reader) -> DialectAttribute:
    major, minor = enumerant(reader, "version").removeprefix("v").split(".")
    reader.expect(",")
    capabilities = reader.enclosed("[]", lambda: enumerant(reader, "capability"))
    reader.expect(",")
    extensions = reader.enclosed("[]", lambda: enumerant(reader, "ext"))
    return vce((int(major), int(minor)), tuple(capabilities), tuple(extensions))


def _resource_limits(reader: Reader) -> DialectAttribute:
    sizes = ["max_compute_shared_memory_size", "max_compute_workgroup_invocations"]
    rules = {
        **dict.fromkeys([*sizes, "subgroup_size", "min_subgroup_size", "max_subgroup_size"], _natural),
        **dict.fromkeys(["cooperative_matrix_properties_khr", "cooperative_matrix_properties_nv"], _attributes),
        "max_compute_workgroup_size": _naturals,
    }
    return _attribute("resource_limits", _struct(reader, rules))


def _target_env(reader: Reader) -> DialectAttribute:
    triple = _nested(reader, "vce")
    fields, words = dict(triple.fields), [spell(triple)]
    reader.expect(",")
    if reader.accept("api"):
        reader.expect("=")
        fields["api"] = enumerant(reader, "client_api")
        words.append(f"api={fields['api']}")
        reader.expect(",")
    if reader.peek_word():
        device = [fields.setdefault("vendor", enumerant(reader, "vendor"))]
        if reader.accept(":"):
            device.append(enumerant(reader, "device_type"))
            device += [str(reader.integer())] if reader.accept(":") else []
        words.append(":".join(device))
        reader.expect(",")
    limits = _nested(reader, "resource_limits")
    return DialectAttribute("spirv.target_env", commas([*words, spell(limits)]), fields | {"limits": limits.fields})


def _nested(reader: Reader, mnemonic: str) -> DialectAttribute:
    start, value = reader.location, reader.attribute()
    if not isinstance(value, DialectAttribute) or value.name != f"spirv.{mnemonic}":
        raise reader.error(f"expected #spirv.{mnemonic}<...>", start)
    return value


def _linkage_attributes(reader: Reader) -> DialectAttribute:
    def linkage_type(reader: Reader) -> Any:
        reader.accept("#spirv.linkage_type")
        with reader.angled():
            return enumerant(reader, "linkage_type")

    fields = _struct(reader, {"linkage_name": lambda reader: reader.string(), "linkage_type": linkage_type})
    if len(fields) != 2:
        raise SpvbinError("#spirv.linkage_attributes needs a linkage_name and a linkage_type")
    return linkage_attributes(**fields)


def _cache_control(reader: Reader, access: str) -> DialectAttribute:
    key = f"{access}_cache_control"
    fields = _struct(reader, {"cache_level": _natural, key: lambda reader: enumerant(reader, key)})
    if len(fields) != 2:
        raise SpvbinError(f"a cache control needs a cache_level and a {key}")
    return cache_control(access, fields["cache_level"], fields[key])


_RULES: dict[str, Callable[[Reader], DialectAttribute]] = {
    "cache_control_load_intel": lambda reader: _cache_control(reader, "load"),
    "cache_control_store_intel": lambda reader: _cache_control(reader, "store"),
    "entry_point_abi": _entry_point_abi,
    "interface_var_abi": _interface_var_abi,
    "linkage_attributes": _linkage_attributes,
    "resource_limits": _resource_limits,
    "target_env": _target_env,
    "vce": _vce,
}

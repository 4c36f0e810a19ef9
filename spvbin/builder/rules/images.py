"""The specification's rules for image instructions."""

from __future__ import annotations

from spvbin.builder.arguments import BoundArgument, InstructionCall
from spvbin.builder.declarations import TypesAndConstants
from spvbin.builder.rules.signatures import Rule, mismatch, value_of
from spvbin.builder.values import Entity, Type
from spvbin.errors import SpvbinError

# How many components a coordinate, a gradient or an offset has, without the array layer.
_PLANE_COMPONENTS = {
    "1D": 1,
    "Buffer": 1,
    "2D": 2,
    "Rect": 2,
    "SubpassData": 2,
    "TileImageDataEXT": 2,
    "3D": 3,
    "Cube": 3,
}
_SIZE_COMPONENTS = {"1D": 1, "2D": 2, "3D": 3, "Cube": 2, "Rect": 2, "Buffer": 1}
_MIPMAPPED = ("1D", "2D", "3D", "Cube")
_OFFSETS = ("ConstOffset", "Offset", "ConstOffsets", "Offsets")


class _ImageAccess:
    """One instruction on one image."""

    def __init__(self, builder: TypesAndConstants, call: InstructionCall, kind: str) -> None:
        self.builder = builder
        self.call = call
        operand = call.ids()[0]
        found = value_of(builder, call, operand).type
        if found.kind != kind:
            raise mismatch(call, operand.name, "an image" if kind == "image" else "a sampled image", found)
        self.image = found if kind == "image" else found.element
        self.dim: str = self.image.fields["dim"]
        self.arrayed: int = self.image.fields["arrayed"]
        self.multisampled: int = self.image.fields["ms"]
        self.sampled: int = self.image.fields["sampled"]
        self.plane = _PLANE_COMPONENTS[self.dim]

    def need(self, condition: object, problem: str) -> None:
        if not condition:
            raise SpvbinError(f"{self.call.opname}: {problem}")

    def need_dim(self, *dims: str, user: str = "") -> None:
        self.need(self.dim in dims, f"{user}Dim must be {', '.join(dims[:-1])} or {dims[-1]}, not {self.dim}")

    def need_single_sample(self, user: str = "") -> None:
        self.need(not self.multisampled, f"{user}the image must not be multisampled")

    def operand(self, name: str, kinds: tuple[str, ...], count: int, *, or_more: bool = False) -> None:
        """Check that an operand, if it is present, has `count` components of one of some kinds."""
        if not (argument := self.call.find(name)):
            return
        found = self._type_of(argument, kinds[0], count)
        self.need_numbers(name, found, kinds)
        enough = found.lanes >= count if or_more else found.lanes == count
        self.need(enough, f"{name} must have {'at least ' * or_more}{_components(count)}, but has {found.lanes}")

    def need_numbers(self, name: str, found: Type, kinds: tuple[str, ...]) -> None:
        if found.scalar.kind not in kinds or found.kind not in (*kinds, "vector"):
            wanted = " or ".join("an integer" if kind == "int" else "a float" for kind in kinds)
            raise mismatch(self.call, name, f"{wanted} scalar or vector", found)

    def need_texel(self, name: str, found: Type, count: int | None) -> None:
        self.need_numbers(name, found, ("int", "float"))
        self.need(count in (None, found.lanes), f"{name} must have {_components(count or 0)}, but has {found.lanes}")
        sampled = self.image.element
        if sampled.kind != "void" and found.scalar is not sampled:
            raise mismatch(self.call, f"the components of {name}", f"the image's sampled type {sampled}", found.scalar)

    def texel_result(self, count: int | None) -> Type | None:
        """Check or work out the result of a read. A sparse read wraps it in a struct, after a residency code."""
        builder, result, sparse = self.builder, self.call.result_type, "Sparse" in self.call.opname
        if result and sparse:
            self.need(
                result.kind == "struct" and result.count == 2, f"the result must be a struct of two, not {result}"
            )
            self.need(result.members[0].type.kind == "int", "the first member of the result must be an integer")
        if result:
            self.need_texel("the result", result.members[1].type if sparse else result, count)
            return result
        if self.image.element.kind == "void":
            return None
        texel = builder.scalar_or_vector(self.image.element, count or 4)
        return builder.struct_type([builder.u32, texel]) if sparse else texel

    def integer_result(self, count: int) -> Type:
        builder, result = self.builder, self.call.result_type
        if not result:
            return builder.scalar_or_vector(builder.u32, count)
        self.need_numbers("the result", result, ("int",))
        image = f"{'an arrayed' if self.arrayed else 'a'} {self.dim} image"
        self.need(
            result.lanes == count, f"the result for {image} must have {_components(count)}, but has {result.lanes}"
        )
        return result

    def check_image_operands(self, *allowed: str) -> None:
        """`allowed` names those that only some instructions take."""
        selects = self.call.selects
        for name in ("Bias", "Lod", "Grad", "ConstOffsets", "Offsets", "Sample", "MinLod"):
            self.need(name in allowed or not selects(name), f"it cannot take the image operand {name}")
        for name in filter(selects, ("Bias", "Lod", "MinLod")):
            self.need_dim(*_MIPMAPPED, user=f"with {name}, ")
            self.need_single_sample(f"with {name}, ")
        self.need(not (selects("Lod") and selects("Grad")), "Lod and Grad cannot be used together")
        self.need(sum(map(selects, _OFFSETS)) < 2, f"only one of {', '.join(_OFFSETS)} can be used")
        self.need(self.dim != "Cube" or not any(map(selects, _OFFSETS)), "a Cube image cannot take an offset")
        self.need(not (selects("SignExtend") and selects("ZeroExtend")), "SignExtend and ZeroExtend exclude each other")
        if "Sample" in allowed:
            self.need(selects("Sample") or not self.multisampled, "a multisampled image needs the image operand Sample")
            self.need(self.multisampled or not selects("Sample"), "with Sample, the image must be multisampled")
        self.operand("lod", ("int",) if "Sample" in allowed else ("float",), 1)
        for name, kind, count in [
            ("bias", "float", 1),
            ("min_lod", "float", 1),
            ("sample", "int", 1),
            ("grad_dx", "float", self.plane),
            ("grad_dy", "float", self.plane),
            ("const_offset", "int", self.plane),
            ("offset", "int", self.plane),
        ]:
            self.operand(name, (kind,), count)
        for offsets in filter(None, map(self.call.find, ("const_offsets", "offsets"))):
            found = value_of(self.builder, self.call, offsets).type
            fits = found.kind == "array" and (found.count, found.element.lanes, found.element.scalar.kind) == (
                4,
                2,
                "int",
            )
            self.need(fits, f"{offsets.name} must be an array of four vectors of two integers, not {found}")
        for offset in filter(None, map(self.call.find, ("const_offset", "const_offsets"))):
            self.need(offset.value.is_constant, f"{offset.name} must be a constant")

    def check_depth_reference(self) -> None:
        if argument := self.call.find("dref"):
            found = self._type_of(argument, "float", 1)
            self.need(found.kind == "float" and found.width == 32, f"dref must be a 32-bit float, not {found}")
            self.need(
                self.dim != "3D" or not self.builder.draft.needs.vulkan, "Vulkan has no depth comparison in 3D images"
            )

    def _type_of(self, argument: BoundArgument, kind: str, count: int) -> Type:
        builder, number_type = self.builder, None
        if not isinstance(argument.value, Entity):
            number_type = builder.scalar_or_vector(builder.f32 if kind == "float" else builder.i32, count)
        return value_of(builder, self.call, argument, number_type).type


def _components(count: int) -> str:
    return f"{count} component{'s' * (count != 1)}"


def _sample(builder: TypesAndConstants, call: InstructionCall) -> Type | None:
    use = _ImageAccess(builder, call, "sampled_image")
    explicit, projective, compares = ("Explicit" in call.opname), ("Proj" in call.opname), ("Dref" in call.opname)
    use.need(use.dim != "Buffer", "a Buffer image cannot be sampled")
    use.need_single_sample()
    if projective:
        use.need_dim("1D", "2D", "3D", "Rect")
        use.need(not use.arrayed, "the image must not be arrayed")
    integral = call.opname == "OpImageSampleExplicitLod" and builder.draft.needs.kernel
    use.operand("coordinate", ("float", "int")[: 1 + integral], use.plane + use.arrayed + projective, or_more=True)
    use.check_depth_reference()
    if explicit:
        use.check_image_operands("Lod", "Grad", *["MinLod"] * call.selects("Grad"))
        use.need(call.selects("Lod") or call.selects("Grad"), "it needs the image operand Lod or Grad")
    else:
        use.check_image_operands("Bias", "MinLod")
    return use.texel_result(1 if compares else 4)


def _gather(builder: TypesAndConstants, call: InstructionCall) -> Type | None:
    use = _ImageAccess(builder, call, "sampled_image")
    use.need_dim("2D", "Cube", "Rect")
    use.need_single_sample()
    use.operand("coordinate", ("float",), use.plane + use.arrayed, or_more=True)
    use.operand("component", ("int",), 1)
    use.check_depth_reference()
    use.check_image_operands("ConstOffsets", "Offsets", *_if_enabled(builder, "ImageGatherBiasLodAMD", "Bias", "Lod"))
    return use.texel_result(4)


def _fetch(builder: TypesAndConstants, call: InstructionCall) -> Type | None:
    use = _ImageAccess(builder, call, "image")
    use.need(use.dim != "Cube", "Dim must not be Cube")
    use.need(use.sampled == 1, f"the image's Sampled must be 1, not {use.sampled}")
    use.operand("coordinate", ("int",), use.plane + use.arrayed, or_more=True)
    use.check_image_operands("Lod", "Sample")
    return use.texel_result(4)


def _storage_access(builder: TypesAndConstants, call: InstructionCall) -> _ImageAccess:
    use = _ImageAccess(builder, call, "image")
    use.need(use.sampled != 1, "the image's Sampled must be 0 or 2, not 1")
    # The third coordinate of a cube picks face and layer at once.
    use.operand("coordinate", ("int",), 3 if use.dim == "Cube" else use.plane + use.arrayed, or_more=True)
    use.check_image_operands(
        "Sample", *_if_enabled(builder, "ImageReadWriteLodAMD", "Lod"), *_if_enabled(builder, "ImageMipmap", "Lod")
    )
    return use


def _read(builder: TypesAndConstants, call: InstructionCall) -> Type | None:
    return _storage_access(builder, call).texel_result(4 if builder.draft.needs.vulkan else None)


def _write(builder: TypesAndConstants, call: InstructionCall) -> None:
    use = _storage_access(builder, call)
    use.need(use.dim != "SubpassData", "Dim must not be SubpassData")
    texel, sampled = call.ids()[2], use.image.element
    if isinstance(texel.value, tuple | list):
        sampled = builder.vector_type(sampled, len(texel.value))
    use.need_texel("texel", value_of(builder, call, texel, sampled).type, None)


def _query_size(builder: TypesAndConstants, call: InstructionCall) -> Type:
    use = _ImageAccess(builder, call, "image")
    use.need_dim(*_SIZE_COMPONENTS)
    has_one_level = use.dim not in _MIPMAPPED or use.multisampled or use.sampled != 1
    use.need(has_one_level, f"a {use.dim} image must be multisampled or have Sampled 0 or 2; use OpImageQuerySizeLod")
    return use.integer_result(_SIZE_COMPONENTS[use.dim] + use.arrayed)


def _query_size_lod(builder: TypesAndConstants, call: InstructionCall) -> Type:
    use = _ImageAccess(builder, call, "image")
    use.need_dim(*_MIPMAPPED)
    use.need_single_sample()
    use.operand("level_of_detail", ("int",), 1)
    return use.integer_result(_SIZE_COMPONENTS[use.dim] + use.arrayed)


def _query_lod(builder: TypesAndConstants, call: InstructionCall) -> Type:
    use = _ImageAccess(builder, call, "sampled_image")
    use.need_dim(*_MIPMAPPED)
    use.operand("coordinate", ("float",), use.plane, or_more=True)
    result = call.result_type or builder.vector_type(builder.f32, 2)
    use.need((result.scalar.kind, result.lanes) == ("float", 2), f"the result must be two floats, not {result}")
    return result


def _query_levels(builder: TypesAndConstants, call: InstructionCall) -> Type:
    use = _ImageAccess(builder, call, "image")
    use.need_dim(*_MIPMAPPED)
    return use.integer_result(1)


def _query_samples(builder: TypesAndConstants, call: InstructionCall) -> Type:
    use = _ImageAccess(builder, call, "image")
    use.need(use.dim == "2D" and use.multisampled, "the image must be 2D and multisampled")
    return use.integer_result(1)


def _image(builder: TypesAndConstants, call: InstructionCall) -> Type:
    return _ImageAccess(builder, call, "sampled_image").image


def _sampled_image(builder: TypesAndConstants, call: InstructionCall) -> Type:
    use = _ImageAccess(builder, call, "image")
    if (found := value_of(builder, call, call.ids()[1]).type).kind != "sampler":
        raise mismatch(call, "sampler", "a sampler", found)
    return builder.sampled_image_type(use.image)


def _if_enabled(builder: TypesAndConstants, capability: str, *names: str) -> tuple[str, ...]:
    return names if capability in builder.draft.needs.enabled else ()


RULES: dict[str, Rule] = {
    "OpImage": _image,
    "OpSampledImage": _sampled_image,
    "OpImageWrite": _write,
    "OpImageQuerySize": _query_size,
    "OpImageQuerySizeLod": _query_size_lod,
    "OpImageQueryLod": _query_lod,
    "OpImageQueryLevels": _query_levels,
    "OpImageQuerySamples": _query_samples,
} | {
    f"OpImage{sparse}{name}": rule
    for sparse in ("", "Sparse")
    for name, rule in [
        ("Fetch", _fetch),
        ("Read", _read),
        ("Gather", _gather),
        ("DrefGather", _gather),
        *(
            (f"Sample{how}{lod}Lod", _sample)
            for how in ("", "Dref", "Proj", "ProjDref")
            for lod in ("Implicit", "Explicit")
        ),
    ]
}

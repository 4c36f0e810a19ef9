"""Whether stages agree on what passes between them and on what they share. Each fault names both sides."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from spvbin.errors import warn
from spvbin.host.blocks import Field
from spvbin.host.glsl_names import type_name
from spvbin.host.inputs import reading
from spvbin.host.interface import Binding, Variable, spell_slot
from spvbin.host.pipeline_layout.shaders import Shader
from spvbin.host.requirements import Need, feature_need
from spvbin.host.varyings import Varying, varyings

_COMBINABLE = {"SAMPLER", "SAMPLED_IMAGE", "COMBINED_IMAGE_SAMPLER"}
# The storage class through which a stage receives a payload, and the one through which another sends it.
_PAYLOADS = {
    "IncomingRayPayloadKHR": "RayPayloadKHR",
    "IncomingCallableDataKHR": "CallableDataKHR",
    "TaskPayloadWorkgroupEXT": "TaskPayloadWorkgroupEXT",
}


class Link(NamedTuple):
    """An input, and the output of the stage before that lies in its place."""

    producer: Shader
    output: Varying | None
    consumer: Shader
    input: Varying


class BindingUse(NamedTuple):
    shader: Shader
    binding: Binding


def links(shaders: Sequence[Shader]) -> Iterator[Link]:
    for producer, consumer in pairwise(shaders):
        outputs = {(one.location, one.component): one for one in varyings_of(producer, "Output")}
        for input in varyings_of(consumer, "Input"):
            yield Link(producer, outputs.get((input.location, input.component)), consumer, input)


def varyings_of(shader: Shader, storage: str) -> list[Varying]:
    with reading(shader.file):
        return varyings(shader.interface, shader.entry, storage)


def link_faults(links: Iterable[Link]) -> Iterator[str]:
    """One for each variable at most."""
    faulty = set()
    for link in links:
        if (key := (link.consumer.file, link.input.variable.id)) not in faulty and (fault := _link_fault(link)):
            faulty.add(key)
            input = link.input
            place = f"location {input.location}" + (f", component {input.component}" if input.component else "")
            yield f"{link.consumer} reads {_describe(input)} at {place}, but {link.producer} {fault}"


def link_needs(links: Iterable[Link]) -> Iterator[Need]:
    for link in links:
        if link.output and link.output.lanes > link.input.lanes:
            yield feature_need("maintenance4", f"reading only a part of `{link.output.name}`")


def _link_fault(link: Link) -> str | None:
    producer, output, consumer, input = link
    if not output:
        namesakes = (one for one in varyings_of(producer, "Output") if one.name == input.name)
        hint = next((f"; it has `{one.name}` at location {one.location}" for one in namesakes), "")
        return f"has no output there{hint}"
    if (output.dtype, output.rate) != (input.dtype, input.rate) or output.lanes < input.lanes:
        return f"writes {_describe(output)} there"
    is_initialized = producer.interface.module.definition(output.variable.id).fields.get("initializer")
    if input.variable in consumer.entry.variables and output.variable not in producer.entry.variables:
        return None if is_initialized else f"never writes its output `{output.name}`"
    return None


def _describe(varying: Varying) -> str:
    rate = "" if varying.rate == "vertex" else f"per-{varying.rate} "
    return f"the {rate}{varying.type_name} `{varying.name}`"


def payload_faults(shaders: Sequence[Shader]) -> Iterator[str]:
    """Which ray meets which shader is the application's choice, so any one sender of the same type will do."""
    for incoming, outgoing in _PAYLOADS.items():
        senders = [(one, sent) for one in shaders if one.stage.name != "mesh" for sent in _payloads(one, outgoing)]
        forms = {_form(sender.interface.layouts.of(sent.type)) for sender, sent in senders}
        for shader in (one for one in shaders if one.stage.name != "task"):
            for taken in (one for one in shader.entry.variables if one.storage == incoming):
                lead = f"{shader} takes {_describe_payload(shader, taken)}, but"
                if senders and _form(shader.interface.layouts.of(taken.type)) not in forms:
                    sent = (f"{sender} sends {_describe_payload(sender, one)}" for sender, one in senders)
                    yield f"{lead} {' and '.join(sent)}"
                elif not senders and shader.stage.name == "mesh":
                    task = shaders[0] if shaders[0].stage.name == "task" else "the pipeline has no task stage, and so"
                    yield f"{lead} {task} sends none"


def _payloads(shader: Shader, storage: str) -> list[Variable]:
    ids = {*shader.entry.listed, *(one.id for one in shader.entry.variables)}
    return [one for id, one in shader.interface.variables.items() if id in ids and one.storage == storage]


def _describe_payload(shader: Shader, variable: Variable) -> str:
    module = shader.interface.module
    members = [type_name(module, type) for type in variable.element.fields.get("member_types", ())]
    type = f"{{{', '.join(members)}}}" if members else type_name(module, variable.type)
    return f"the payload `{variable.name}` ({type}, {shader.interface.layouts.of(variable.type).end_bytes} bytes)"


def _form(field: Field) -> tuple[object, ...]:
    """A type without its names and its layout."""
    return tuple((one.dtype, one.shape) for one in field.scalars())


def binding_faults(uses: Sequence[BindingUse]) -> Iterator[str]:
    """The first conflict among the stages that use one binding. Arrays may differ in length; the longest counts."""
    distinct = {(use.binding.descriptor_type, _image_forms(use)): use for use in reversed(uses)}
    for one, other in combinations(reversed(distinct.values()), 2):
        types = {one.binding.descriptor_type, other.binding.descriptor_type}
        images = [_image_forms(one), _image_forms(other)]
        if (len(types) > 1 and not types <= _COMBINABLE) or (all(images) and images[0].isdisjoint(images[1])):
            yield f"binding {spell_slot(one.binding.slot)} is {_describe_use(one)}, but {_describe_use(other)}"
            return


def _image_forms(use: BindingUse) -> frozenset[tuple[object, ...]]:
    """What an image view must be to serve. An array of descriptors may hold a mix, and so has none."""
    interface = use.shader.interface
    images = (interface.image_type(view.element) for view in use.binding.views if view.length == 1)
    return frozenset(
        (image["dim"], image["arrayed"], image["ms"], type_name(interface.module, image["sampled_type"]))
        for image in images
        if image
    )


def _describe_use(use: BindingUse) -> str:
    view = use.binding.views[0]
    type = "" if view.storage != "UniformConstant" else f" ({type_name(use.shader.interface.module, view.type)})"
    return f"the {use.binding.descriptor_type} `{view.name}`{type} in {use.shader}"


def warn_of_different_blocks(what: str, blocks: Sequence[tuple[Shader, Field]]) -> None:
    """Vulkan lets stages read the same bytes as different things, but mostly a binding or an offset was forgotten."""
    for (one, ours), (other, theirs) in pairwise(blocks):
        members = sorted(theirs.members, key=lambda member: member.offset_bytes)
        for mine in ours.members:
            # Members of one block do not overlap, so the last one that starts before this ends is enough to tell.
            at = bisect_left(members, mine.end_bytes, key=lambda member: member.offset_bytes)
            yours = members[at - 1] if at else mine
            overlaps = yours.end_bytes > mine.offset_bytes and yours.name != mine.name
            if overlaps and (mine.offset_bytes, _form(mine)) != (yours.offset_bytes, _form(yours)):
                warn(
                    f"in {what}, `{mine.name}` at offset {mine.offset_bytes} in {one} overlaps "
                    f"`{yours.name}` at offset {yours.offset_bytes} in {other}, which is laid out differently"
                )
                return

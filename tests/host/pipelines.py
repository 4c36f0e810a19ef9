"""Whole pipelines in GLSL, as `{stage: source}`."""

from tests.host.shaders import glsl

MESH = "#extension GL_EXT_mesh_shader : require\n"
RAYS = "#extension GL_EXT_ray_tracing : require\n"
EMPTY = "void main() {}"

GRAPHICS = {
    "vert": """
        layout(push_constant) uniform Push { mat4 transform; float time; };
        layout(binding = 2) uniform Tint { vec4 tint; };
        layout(set = 2, binding = 0) uniform sampler2D spare;
        layout(location = 0) in vec3 place;
        layout(location = 1) in mat2x3 frame;
        layout(location = 3) in uint id;
        layout(location = 3, component = 1) in uvec2 bones;
        layout(location = 0) out vec2 uv;
        layout(location = 1) out Extra { flat int cell; vec3 normals[2]; } extra;
        void main() {
            gl_Position = transform * vec4(place + frame[1], id + bones.y + time);
            uv = tint.xy; extra.cell = 1;
        }""",
    "frag": """
        layout(push_constant) uniform Push { layout(offset = 64) float time; vec4 gain; };
        layout(binding = 2) uniform Tint { vec4 tint; };
        layout(binding = 1) uniform sampler2D pictures[3];
        layout(location = 0) in vec2 uv;
        layout(location = 1) in Extra { flat int cell; vec3 normals[2]; } extra;
        layout(location = 0) out vec4 colour;
        void main() { colour = gain * tint * time * texture(pictures[extra.cell], uv); }""",
}
TESSELLATION = {
    "vert": "layout(location = 0) out vec3 a; void main() { a = vec3(1); }",
    "tesc": """layout(vertices = 3) out;
        layout(location = 0) in vec3 a[]; layout(location = 0) out vec2 b[]; layout(location = 1) patch out float c[2];
        void main() { b[gl_InvocationID] = a[0].xy; c[0] = 1; }""",
    "tese": """layout(triangles) in;
        layout(location = 0) in vec2 b[]; layout(location = 1) patch in float c[2]; layout(location = 4) out vec4 d;
        void main() { d = vec4(b[0], c[0], 1); }""",
    "geom": """layout(triangles) in; layout(triangle_strip, max_vertices = 3) out;
        layout(location = 4) in vec4 d[]; layout(location = 0) out float e;
        void main() { e = d[0].x; gl_Layer = 0; EmitVertex(); }""",
    "frag": "layout(location = 0) in float e; layout(location = 0) out vec4 f; void main() { f = vec4(e); }",
}
MESHES = {
    "task": MESH
    + """layout(local_size_x = 1) in; taskPayloadSharedEXT uint base[4]; layout(binding = 0) buffer B { uint n; };
        void main() { base[0] = n; EmitMeshTasksEXT(1, 1, 1); }""",
    "mesh": MESH
    + """layout(local_size_x = 1) in; layout(triangles, max_vertices = 3, max_primitives = 1) out;
        taskPayloadSharedEXT uint base[4];
        layout(location = 0) out vec3 tint[]; layout(location = 1) perprimitiveEXT out float shade[];
        void main() {
            SetMeshOutputsEXT(3, 1); tint[0] = vec3(base[0]); shade[0] = 1;
            gl_MeshVerticesEXT[0].gl_Position = vec4(0); gl_PrimitiveTriangleIndicesEXT[0] = uvec3(0, 1, 2);
        }""",
    "frag": MESH
    + """layout(location = 0) in vec3 tint; layout(location = 1) perprimitiveEXT in float shade;
        layout(location = 0) out vec4 colour; void main() { colour = vec4(tint, shade); }""",
}
RAY_TRACING = {
    "rgen": RAYS
    + """layout(binding = 0) uniform accelerationStructureEXT world; layout(location = 0) rayPayloadEXT vec3 light;
        layout(location = 1) callableDataEXT int count;
        void main() { traceRayEXT(world, 0, 255, 0, 0, 0, vec3(0), 0, vec3(1), 9, 0); executeCallableEXT(0, 1); }""",
    "rint": RAYS + "void main() { reportIntersectionEXT(1, 0); }",
    "rchit": RAYS
    + """layout(location = 0) rayPayloadInEXT vec3 light;
        layout(push_constant) uniform P { layout(offset = 16) vec3 a; };
        void main() { light = a; }""",
    "rmiss": RAYS + "layout(location = 0) rayPayloadInEXT vec3 sky; void main() { sky = vec3(1); }",
    "rcall": RAYS + "layout(location = 0) callableDataInEXT int count; void main() { count++; }",
}


def compiled(sources, target="vulkan1.2", **changes):
    """The modules by stage. Each change is `stage=(old, new)`, a replacement in that source."""
    edited = {stage: source.replace(*changes.get(stage, ("", ""))) for stage, source in sources.items()}
    assert all(edited[stage] != sources[stage] for stage in changes)
    return {stage: glsl(source, stage, target) for stage, source in edited.items()}

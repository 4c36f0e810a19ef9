"""Shaders that between them declare every kind of resource, as `name: (stage, target, source)`."""

from tests.host.shaders import glsl

SAMPLES = {
    "blocks": (
        "comp",
        "vulkan1.0",
        """
        layout(local_size_x_id = 3, local_size_y = 2) in;
        layout(constant_id = 7) const float scale = 1.1;
        layout(constant_id = 8) const int count = 3;
        layout(constant_id = 9) const bool fast = true;
        layout(constant_id = 10) const double fine = -0.25;
        layout(constant_id = 11) const uint mask = 4000000000u;
        const int twice = count * 2 + 1;
        struct Light { vec3 colour; float power[2]; };
        layout(set = 1, binding = 2) uniform Scene {
            layout(row_major) mat2x3 skew; mat4 bones[2][3]; Light lights[count]; dvec2 far; bool on;
        } scene;
        layout(binding = 0) coherent volatile restrict readonly buffer In { int head; Light rest[]; } inputs[2];
        layout(binding = 1) writeonly buffer Out { float sums[twice]; };
        layout(binding = 4) buffer Unused { layout(row_major) mat3x2 last; } unused;
        layout(push_constant) uniform Push { layout(offset = 16) vec3 shift; Light key; } push;
        shared Light cache[4];
        float helper() { return inputs[1].rest[0].power[1] + cache[0].power[0]; }
        void main() { sums[0] = scale * helper() + push.shift.x + float(scene.far.x * fine) + (fast ? mask : 0); }
        """,
    ),
    "images": (
        "frag",
        "vulkan1.1",
        """
        layout(binding = 0) uniform sampler2DArrayShadow shadow;
        layout(binding = 1) uniform isampler2DMSArray samples;
        layout(binding = 2) uniform utextureCubeArray cubes[2][3];
        layout(binding = 3) uniform samplerShadow compare;
        layout(binding = 4) uniform samplerBuffer table;
        layout(binding = 5) uniform utextureBuffer words;
        layout(binding = 6, rgba8_snorm) readonly coherent uniform imageBuffer texels;
        layout(binding = 7, r11f_g11f_b10f) restrict volatile uniform image1DArray rows;
        layout(binding = 8) writeonly uniform iimage3D volume;
        layout(binding = 9, input_attachment_index = 1) uniform usubpassInputMS earlier;
        layout(binding = 10, rgb10_a2ui) uniform uimage2D packed;
        layout(binding = 11) uniform texture2D depth;
        layout(binding = 12) uniform sampler plain;
        layout(location = 0) in Varying { vec2 uv; flat ivec3 cell; } here;
        layout(location = 2, component = 1) in float fade;
        layout(location = 0, index = 1) out vec4 colour;
        void main() {
            colour = vec4(texture(sampler2DShadow(depth, compare), gl_FragCoord.xyz)) * fade * here.uv.x;
            imageStore(volume, here.cell, ivec4(1));
        }
        """,
    ),
    "pointers": (
        "comp",
        "vulkan1.3",
        """
        #extension GL_EXT_buffer_reference : require
        #extension GL_EXT_shader_explicit_arithmetic_types : require
        #extension GL_EXT_nonuniform_qualifier : require
        #extension GL_EXT_ray_query : require
        layout(local_size_x = 8, local_size_z_id = 1) in;
        layout(constant_id = 2) const int64_t big = -5000000000l;
        layout(constant_id = 3) const float16_t small = 0.5hf;
        layout(constant_id = 4) const int8_t tiny = int8_t(-3);
        layout(buffer_reference) buffer Node;
        layout(buffer_reference) buffer Node { Node next; f16vec3 value; };
        layout(binding = 0) buffer Roots { Node roots[2]; i64vec2 a; u8vec4 b; i16vec2 c; f16mat2x3 d; dmat2 e; } all[];
        layout(binding = 1) uniform accelerationStructureEXT world;
        layout(push_constant) uniform Push { Node first; int8_t which; };
        void main() { first.next.value.x = small * all[nonuniformEXT(int(which))].d[0].x + float16_t(big + tiny); }
        """,
    ),
    "patches": (
        "tesc",
        "vulkan1.0",
        """
        layout(vertices = 3) out;
        layout(location = 0) in vec3 normal[];
        layout(location = 1) patch out mat2 frame;
        layout(location = 4) out Corner { vec2 uv; } corners[];
        void main() {
            frame = mat2(normal[0].x); corners[gl_InvocationID].uv = gl_in[0].gl_Position.xy;
            gl_out[gl_InvocationID].gl_Position = vec4(1);
        }
        """,
    ),
    "feedback": (
        "vert",
        "vulkan1.2",
        """
        struct Pair { float a; uvec2 b; };
        layout(location = 0) in mat3x4 model;
        layout(location = 0, xfb_buffer = 1, xfb_offset = 16, xfb_stride = 64) out vec4 kept;
        layout(location = 1) out Pair pair;
        void main() { kept = gl_Position = model[0]; pair.a = 1; }
        """,
    ),
    "rays": (
        "rchit",
        "vulkan1.2",
        """
        #extension GL_EXT_ray_tracing : require
        layout(location = 0) rayPayloadInEXT vec3 payload;
        layout(shaderRecordEXT) buffer Record { vec3 tint; };
        void main() { payload = tint; }
        """,
    ),
    "mesh": (
        "mesh",
        "vulkan1.2",
        """
        #extension GL_EXT_mesh_shader : require
        layout(local_size_x = 32) in;
        layout(triangles, max_vertices = 3, max_primitives = 1) out;
        layout(location = 0) out vec3 tint[];
        void main() { SetMeshOutputsEXT(3, 1); tint[0] = vec3(1); gl_MeshVerticesEXT[0].gl_Position = vec4(0); }
        """,
    ),
}

# Two entry points, and two buffers that take their set from one decoration group.
TWO_STAGES = """
    OpCapability Shader
    OpMemoryModel Logical GLSL450
    OpEntryPoint Fragment %fragment "fragment" %colour
    OpEntryPoint Vertex %vertex "vertex" %position
    OpExecutionMode %fragment OriginUpperLeft
    OpDecorate %colour Location 0
    OpDecorate %position Location 3
    OpDecorate %Block Block
    OpMemberDecorate %Block 0 Offset 0
    OpDecorate %group DescriptorSet 1
    %group = OpDecorationGroup
    OpGroupDecorate %group %tint %idle
    OpDecorate %tint Binding 4
    OpDecorate %idle Binding 7
    %void = OpTypeVoid
    %function = OpTypeFunction %void
    %float = OpTypeFloat 32
    %Block = OpTypeStruct %float
    %uniform = OpTypePointer Uniform %Block
    %input = OpTypePointer Input %float
    %output = OpTypePointer Output %float
    %tint = OpVariable %uniform Uniform
    %idle = OpVariable %uniform Uniform
    %position = OpVariable %input Input
    %colour = OpVariable %output Output
    %vertex = OpFunction %void None %function
    %1 = OpLabel
    OpReturn
    OpFunctionEnd
    %fragment = OpFunction %void None %function
    %2 = OpLabel
    %block = OpLoad %Block %tint
    %value = OpCompositeExtract %float %block 0
    OpStore %colour %value
    OpReturn
    OpFunctionEnd
"""


def sample(name, *flags):
    stage, target, source = SAMPLES[name]
    return glsl(source, stage, target, flags)

#version 450

layout(push_constant) uniform Push { mat4 transform; };
layout(binding = 0) uniform Scene { vec3 tint; float scale; } scene;

layout(location = 0) in vec3 position;
layout(location = 0) out vec2 uv;

void main() {
    uv = position.xy * scene.scale;
    gl_Position = transform * vec4(position, 1);
}

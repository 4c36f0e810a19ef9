#version 450

layout(push_constant) uniform Push { layout(offset = 64) float opacity; };
layout(binding = 0) uniform Scene { vec3 tint; float scale; } scene;
layout(binding = 1) uniform sampler2D picture;

layout(location = 0) in vec2 uv;
layout(location = 0) out vec4 colour;

void main() {
    colour = texture(picture, uv) * vec4(scene.tint, opacity);
}

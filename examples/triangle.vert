#version 450
// A shader from another compiler, for the manual to patch.
layout(location = 0) in vec3 corner;

void main() { gl_Position = vec4(corner, 1); }

#version 450
// A shader from another compiler, for the manual to patch.
layout(binding = 0) buffer Pixels { float pixels[]; };

float tonemap(float light) { return min(light, 1); }

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (pixels[i] > 0) pixels[i] = tonemap(pixels[i]);
}

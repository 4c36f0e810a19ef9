#version 450
// A shader from another compiler, for the manual: y = x * gain + bias.
layout(local_size_x = 64) in;
layout(constant_id = 7) const float bias = 0.0;
layout(set = 0, binding = 0) readonly buffer Input { float x[]; };
layout(set = 0, binding = 3) writeonly buffer Output { float y[]; };
layout(push_constant) uniform Push { float gain; uint count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) y[i] = x[i] * gain + bias;
}

/* Runs solver.py on the first Vulkan device, and checks its solution. All that concerns the kernel comes from solver.h. */
#include "../common/application.h"

#include "solver.h"

#define N 300

/* A symmetric matrix with a heavy diagonal, and a solution for the solver to find. */
static float coefficient(int i, int j) { return i == j ? 4.0f + (float)i : 1.0f / (float)(1 + abs(i - j)); }
static float unknown(int i) { return (float)(i % 7 - 3); }

int main(void) {
    open_device(SOLVER_EXTENSION_COUNT, solver_extensions);
    Buffer a = make_buffer(N * N * sizeof(float)), b = make_buffer(N * sizeof(float));
    float *as = a.data, *bs = b.data;
    for (int i = 0; i < N; i++) {
        bs[i] = 0;
        for (int j = 0; j < N; j++) {
            as[i * N + j] = coefficient(i, j);
            bs[i] += coefficient(i, j) * unknown(j);
        }
    }

    solver_push push = {.a_size0 = N, .a_size1 = N, .b_size0 = N, .tolerance = 1e-3f};
    Buffer x = make_buffer(solver_result0_size(&push)), scratch = make_buffer(solver_scratch_size(&push));
    Buffer flags = make_buffer(SOLVER_FLAGS_SIZE);
    solver_program program;
    CHECK(solver_create(&program, device, VK_NULL_HANDLE, NULL));
    solver_bind(&program, &(solver_buffers){.a = a.info, .b = b.info, .result0 = x.info, .scratch = scratch.info,
        .flags = flags.info, .mapped_flags = flags.data});
    solver_cursor cursor = solver_start(&push);
    for (VkResult status = VK_INCOMPLETE; status == VK_INCOMPLETE; submit_and_wait())
        status = CHECK(solver_record_batch(&program, begin_commands(), &cursor, 1000));
    solver_destroy(&program);

    int right = 0;
    for (int i = 0; i < N; i++) {
        float error = ((float *)x.data)[i] - unknown(i);
        right += error * error < 1e-6f;
    }
    printf("%d of %d unknowns are right\n", right, N);

    free_buffer(a);
    free_buffer(b);
    free_buffer(x);
    free_buffer(scratch);
    free_buffer(flags);
    close_device();
    return right != N;
}

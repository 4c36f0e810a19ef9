/* Runs saxpy.mlir on the first Vulkan device, and checks the result. All that concerns the kernel comes from saxpy.h. */
#include "../common/application.h"

#include "saxpy.h"

#define LENGTH 100003

int main(void) {
    open_device(SAXPY_EXTENSION_COUNT, saxpy_extensions);
    Buffer x = make_buffer(LENGTH * sizeof(float)), y = make_buffer(LENGTH * sizeof(float));
    float *xs = x.data, *ys = y.data;
    for (int i = 0; i < LENGTH; i++) {
        xs[i] = (float)i;
        ys[i] = 1;
    }

    saxpy_program program;
    CHECK(saxpy_create(&program, device, VK_NULL_HANDLE, NULL));
    saxpy_bind(&program, &(saxpy_buffers){.x = x.info, .y = y.info});
    CHECK(saxpy_record(&program, begin_commands(), &(saxpy_push){.a = 2, .x_size0 = LENGTH, .y_size0 = LENGTH}));
    submit_and_wait();
    saxpy_destroy(&program);

    int right = 0;
    for (int i = 0; i < LENGTH; i++) right += ys[i] == (float)(2 * i + 1);
    printf("%d of %d elements are right\n", right, LENGTH);

    free_buffer(x);
    free_buffer(y);
    close_device();
    return right != LENGTH;
}

/* Runs the model of digits.mlir on the first Vulkan device, and checks its answers. */
#include "../common/application.h"

#include <string.h>

#include "digits.h"

#define BATCH 1000

/* The segments that each digit lights. */
static const int LIT[10] = {0x3f, 0x06, 0x5b, 0x4f, 0x66, 0x6d, 0x7d, 0x07, 0x7f, 0x6f};

int main(void) {
    open_device(DIGITS_EXTENSION_COUNT, digits_extensions);
    Buffer x = make_buffer(BATCH * sizeof(float[7]));
    float(*displays)[7] = x.data;
    for (int i = 0; i < BATCH; i++)
        for (int segment = 0; segment < 7; segment++) displays[i][segment] = LIT[i % 10] >> segment & 1 ? 0.9f : 0.1f;

    digits_push push = {.x_size0 = BATCH};
    Buffer odds = make_buffer(digits_result0_size(&push)), scratch = make_buffer(digits_scratch_size(&push));
    Buffer constants = make_buffer(DIGITS_CONSTANTS_SIZE);
    memcpy(constants.data, digits_constants, DIGITS_CONSTANTS_SIZE);
    digits_program program;
    CHECK(digits_create(&program, device, VK_NULL_HANDLE, NULL));
    digits_bind(&program, &(digits_buffers){
        .x = x.info, .result0 = odds.info, .scratch = scratch.info, .constants = constants.info});
    CHECK(digits_record(&program, begin_commands(), &push));
    submit_and_wait();
    digits_destroy(&program);

    int right = 0;
    float(*answers)[10] = odds.data;
    for (int i = 0; i < BATCH; i++) right += answers[i][i % 10] > 0.9f;
    printf("%d of %d digits are right\n", right, BATCH);

    free_buffer(x);
    free_buffer(odds);
    free_buffer(scratch);
    free_buffer(constants);
    close_device();
    return right != BATCH;
}

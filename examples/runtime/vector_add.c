// Adds two vectors on a device, verifies the sum, and times it.
//     cc vector_add.c $(pkg-config --cflags --libs assay) -o vector_add
#include "example.h"

enum { COUNT = 1000000 };

int main(int count, char **words) {
    static float a[COUNT], b[COUNT], sum[COUNT];
    assay_error error;
    assay_runtime *runtime = NULL;
    assay_context *device = open_device(count, words, &runtime);
    for (int i = 0; i < COUNT; i++) {
        a[i] = (float)i / 7;
        b[i] = 1 / (float)(i + 1);
    }

    assay_shape shape = {1, {COUNT}, .dtype = ASSAY_F32};
    assay_tensor *left = NULL, *right = NULL;
    CHECK(assay_tensor_from_host(device, &shape, a, &left, &error));
    CHECK(assay_tensor_from_host(device, &shape, b, &right, &error));
    assay_request add = {ASSAY_REQUEST("add"), .inputs = {left, right}};
    CHECK(assay_dispatch(&add, &error));
    CHECK(assay_tensor_to_host(add.outputs[0], sum, &error));
    int wrong = 0;
    for (int i = 0; i < COUNT; i++)
        wrong += sum[i] != a[i] + b[i];
    verify(wrong == 0, "1000000 sums");

    assay_timing timing = {.size = sizeof timing};
    CHECK(assay_time(&add, &timing, &error));
    printf("%.1f us, %.1f GB/s\n", 1e6 * timing.seconds, timing.gbps);

    assay_tensor_free(left);
    assay_tensor_free(right);
    assay_tensor_free(add.outputs[0]);
    return assay_close(runtime, stderr) != 0;
}

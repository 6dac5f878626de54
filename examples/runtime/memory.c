// Fragments a device's pool and leaks from it, and shows what the diagnostics make of that.
//     cc memory.c $(pkg-config --cflags --libs assay) -o memory
#include "example.h"

#include <unistd.h>

int main(int count, char **words) {
    assay_error error;
    assay_runtime *runtime = NULL;
    assay_context *device = open_device(count, words, &runtime);
    CHECK(assay_memory_watch(device, &(assay_memory_options){sizeof(assay_memory_options), .leak_seconds = 0.01},
                             &error));

    // Every second buffer goes, which leaves holes. An op's output is put down to the op.
    void *buffers[6];
    assay_tensor *ones = NULL;
    for (int i = 0; i < 6; i++)
        CHECK(assay_allocate(device, "attention", 1 << 20, &buffers[i], &error));
    CHECK(assay_tensor_ones(device, &(assay_shape){2, {256, 256}, .dtype = ASSAY_F32}, &ones, &error));
    assay_request softmax = {ASSAY_REQUEST("softmax"), .inputs = {ones}};
    CHECK(assay_dispatch(&softmax, &error));
    for (int i = 0; i < 6; i += 2)
        CHECK(assay_release(device, buffers[i], &error));

    usleep(20000);
    assay_memory_report(device, stdout);
    assay_memory memory = {.size = sizeof memory};
    CHECK(assay_memory_measure(device, "attention", &memory, &error));
    verify(memory.live_bytes == 3 << 20 && memory.peak_bytes == 6 << 20 && memory.leaks == 3 &&
               memory.fragmentation > 0,
           "the accounts");

    assay_tensor_free(ones);
    assay_tensor_free(softmax.outputs[0]);
    CHECK(assay_release(device, buffers[1], &error));
    CHECK(assay_release(device, buffers[3], &error));
    puts("at shutdown:");
    verify(assay_close(runtime, stdout) == 1, "one buffer is left");
    return 0;
}

// runtime fusion|queue [DEVICE] times one of the runtime's two workloads, verifies its results, and prints the figures
// as JSON for compare.py.
#include "../../examples/runtime/example.h"

#include <time.h>

enum { ADDS = 50, LENGTH = 1000, WARM_UPS = 200, SAMPLES = 1001 };

static assay_timing time_op(assay_request *request) {
    assay_error error;
    assay_timing timing = {.size = sizeof timing};
    CHECK(assay_time(request, &timing, &error));
    return timing;
}

static float value_at(int64_t position) {
    return (float)((uint32_t)position * 2654435761U) * 0x1p-31F - 1;
}

static void time_fusion(assay_context *device) {
    const int64_t count = 1 << 26;
    assay_error error;
    assay_tensor *inputs[3];
    float *values = malloc((size_t)(count + 2) * sizeof *values);
    if (!values)
        exit(1);
    for (int64_t i = 0; i < count + 2; i++)
        values[i] = value_at(i);
    for (int i = 0; i < 3; i++)
        CHECK(assay_tensor_from_host(device, &(assay_shape){1, {count}, .dtype = ASSAY_F32}, values + i, &inputs[i],
                                     &error));
    double copy_gbps = 0, gflops = 0;
    CHECK(assay_measure_ceilings(device, ASSAY_F32, &copy_gbps, &gflops, &error));
    assay_request fused = {ASSAY_REQUEST("fused"), .inputs = {inputs[0], inputs[1], inputs[2]},
                           .attributes = "expr=relu((a+b)*c)"};
    assay_timing whole = time_op(&fused);
    assay_request add = {ASSAY_REQUEST("add"), .inputs = {inputs[0], inputs[1]}};
    double unfused = time_op(&add).seconds;
    assay_request mul = {ASSAY_REQUEST("mul"), .inputs = {add.outputs[0], inputs[2]}};
    unfused += time_op(&mul).seconds;
    unfused += time_op(&(assay_request){ASSAY_REQUEST("relu"), .inputs = {mul.outputs[0]}, .outputs = {add.outputs[0]}})
                   .seconds;

    int64_t wrong = 0;
    CHECK(assay_tensor_to_host(fused.outputs[0], values, &error));
    for (int64_t i = 0; i < count; i++) {
        float product = (value_at(i) + value_at(i + 1)) * value_at(i + 2);
        wrong += values[i] != (product < 0 ? 0 : product);
    }
    free(values);
    verify(wrong == 0, "relu((a+b)*c) on 2^26 f32");
    printf("{\"device\": \"%s\", \"elements\": %lld, \"copy_gbps\": %g, \"fused_gbps\": %g, \"fused_us\": %g, "
           "\"unfused_us\": %g}\n",
           assay_context_name(device), (long long)count, copy_gbps, whole.gbps, 1e6 * whole.seconds, 1e6 * unfused);
}

static double now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e6 * (double)time.tv_sec + 1e-3 * (double)time.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The median time from the first call until the results are ready. With no queue, each add is a launch.
static double time_adds(assay_context *device, assay_queue *queue, assay_request *adds) {
    assay_error error;
    double samples[WARM_UPS + SAMPLES];
    for (int sample = 0; sample < WARM_UPS + SAMPLES; sample++) {
        double start = now_us();
        for (int i = 0; i < ADDS; i++)
            CHECK(queue ? assay_enqueue(queue, &adds[i], NULL, &error) : assay_dispatch(&adds[i], &error));
        CHECK(queue ? assay_flush(queue, &error) : assay_wait(device, &error));
        samples[sample] = now_us() - start;
    }
    qsort(samples + WARM_UPS, SAMPLES, sizeof *samples, ascending);
    return samples[WARM_UPS + SAMPLES / 2];
}

static void time_queue(assay_context *device) {
    assay_error error;
    assay_request adds[ADDS];
    for (int i = 0; i < ADDS; i++) {
        assay_tensor *pair[2];
        for (int side = 0; side < 2; side++)
            CHECK(assay_tensor_ones(device, &(assay_shape){1, {LENGTH}, .dtype = ASSAY_F32}, &pair[side], &error));
        adds[i] = (assay_request){ASSAY_REQUEST("add"), .inputs = {pair[0], pair[1]}, .outputs = {pair[0]}};
    }
    double direct = time_adds(device, NULL, adds), queued[2];
    for (int i = 0; i < 2; i++) {
        assay_queue *queue = NULL;
        CHECK(assay_queue_open(device, &(assay_queue_options){sizeof(assay_queue_options), .max_batch = 32 << i},
                               &queue, &error));
        queued[i] = time_adds(device, queue, adds);
        CHECK(assay_queue_close(queue, &error));
    }
    int wrong = 0;
    for (int i = 0; i < ADDS; i++) {
        float sums[LENGTH];
        CHECK(assay_tensor_to_host(adds[i].outputs[0], sums, &error));
        for (int element = 0; element < LENGTH; element++)
            wrong += sums[element] != 1 + 3 * (WARM_UPS + SAMPLES);
    }
    verify(wrong == 0, "50 adds of 1,000 f32, in place");
    printf("{\"device\": \"%s\", \"adds\": %d, \"elements\": %d, \"direct_us\": %g, \"queued_32_us\": %g, "
           "\"queued_64_us\": %g}\n",
           assay_context_name(device), ADDS, LENGTH, direct, queued[0], queued[1]);
}

int main(int count, char **words) {
    if (count < 2 || (strcmp(words[1], "fusion") != 0 && strcmp(words[1], "queue") != 0)) {
        fputs("usage: runtime fusion|queue [DEVICE]\n", stderr);
        return 2;
    }
    assay_runtime *runtime = NULL;
    (strcmp(words[1], "fusion") == 0 ? time_fusion : time_queue)(open_device(count - 1, words + 1, &runtime));
    assay_close(runtime, NULL);
    return 0;
}

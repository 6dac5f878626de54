// Runs small adds one by one and as a batch, and then serves inference requests in batches of 8.
//     cc batching.c $(pkg-config --cflags --libs assay) -o batching
#include "example.h"

#include <time.h>

enum { ADDS = 50, LENGTH = 1000, ROUNDS = 10, REQUESTS = 20, FEATURES = 128 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// A vector of first, first + 1, ...
static assay_tensor *counting(assay_context *device, int length, int first) {
    assay_error error;
    assay_tensor *made = NULL;
    float values[LENGTH];
    for (int i = 0; i < length; i++)
        values[i] = (float)(first + i);
    CHECK(assay_tensor_from_host(device, &(assay_shape){1, {length}, .dtype = ASSAY_F32}, values, &made, &error));
    return made;
}

// Whether the tensor, which it frees, holds first, first + step, ...
static bool holds(assay_tensor *tensor, int length, int first, int step) {
    assay_error error;
    float values[LENGTH];
    bool right = true;
    CHECK(assay_tensor_to_host(tensor, values, &error));
    for (int i = 0; i < length; i++)
        right = right && values[i] == (float)(first + i * step);
    assay_tensor_free(tensor);
    return right;
}

// The best time of some rounds of adds, through the queue if there is one.
static double time_adds(assay_context *device, assay_queue *queue) {
    assay_error error;
    assay_tensor *sums[ADDS], *term = counting(device, LENGTH, 0);
    double best = INFINITY;
    for (int i = 0; i < ADDS; i++)
        sums[i] = counting(device, LENGTH, i);
    for (int round = 0; round < ROUNDS; round++) {
        double start = now();
        for (int i = 0; i < ADDS; i++) {
            assay_request add = {ASSAY_REQUEST("add"), .inputs = {sums[i], term}, .outputs = {sums[i]}};
            CHECK(queue ? assay_enqueue(queue, &add, NULL, &error) : assay_dispatch(&add, &error));
        }
        CHECK(queue ? assay_flush(queue, &error) : assay_wait(device, &error));
        double seconds = now() - start;
        best = seconds < best ? seconds : best;
    }
    bool right = true;
    for (int i = 0; i < ADDS; i++)
        right &= holds(sums[i], LENGTH, i, 1 + ROUNDS);
    verify(right, queue ? "batched sums" : "unbatched sums");
    assay_tensor_free(term);
    return best;
}

// Two batches fill up. Nothing flushes the last four requests but their timeout.
static void serve(assay_context *device) {
    assay_error error;
    assay_queue *queue = NULL;
    assay_queue_options options = {.size = sizeof options, .max_batch = 8, .timeout = 0.005};
    assay_tensor *features[REQUESTS], *bias = counting(device, FEATURES, 100);
    assay_handle *handles[REQUESTS];
    CHECK(assay_queue_open(device, &options, &queue, &error));
    for (int i = 0; i < REQUESTS; i++)
        features[i] = counting(device, FEATURES, i);
    for (int i = 0; i < REQUESTS; i++) {
        assay_request add = {ASSAY_REQUEST("add"), .inputs = {features[i], bias}, .outputs = {features[i]}};
        CHECK(assay_enqueue(queue, &add, &handles[i], &error));
    }
    bool right = true;
    for (int i = 0; i < REQUESTS; i++) {
        assay_outcome outcome = {.size = sizeof outcome};
        CHECK(assay_handle_wait(handles[i], &error));
        CHECK(assay_handle_poll(handles[i], &outcome, &error));
        if (i % 8 == 0)
            printf("request %d waited %.3f ms, in a batch of %d\n", i, 1e3 * outcome.wait_seconds, outcome.batch);
        assay_handle_free(handles[i]);
        right &= holds(features[i], FEATURES, 100 + i, 2);
    }
    verify(right, "20 responses");

    assay_queue_statistics measured = {.size = sizeof measured};
    CHECK(assay_queue_measure(queue, &measured, &error));
    printf("%d executed in %d automatic and %d manual flushes; mean batch %.1f, occupancy %.2f, %.0f ops/s\n",
           (int)measured.executed, (int)measured.automatic_flushes, (int)measured.manual_flushes, measured.mean_batch,
           measured.occupancy, measured.ops_per_second);
    CHECK(assay_queue_close(queue, &error));
    assay_tensor_free(bias);
}

int main(int count, char **words) {
    assay_error error;
    assay_runtime *runtime = NULL;
    assay_context *device = open_device(count, words, &runtime);
    assay_queue *queue = NULL;
    assay_queue_options options = {.size = sizeof options, .max_batch = 64};
    CHECK(assay_queue_open(device, &options, &queue, &error));
    double alone = time_adds(device, NULL), batched = time_adds(device, queue);
    printf("%d adds: %.1f us unbatched, %.1f us batched, ratio %.2f\n", ADDS, 1e6 * alone, 1e6 * batched,
           alone / batched);
    CHECK(assay_queue_close(queue, &error));
    serve(device);
    return assay_close(runtime, stderr) != 0;
}

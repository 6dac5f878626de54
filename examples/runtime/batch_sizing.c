// Sizes batches for a model of 500 MiB and items of 256 KiB, and lets the size follow the memory's pressure.
//     cc batch_sizing.c $(pkg-config --cflags --libs assay) -o batch_sizing
#include "example.h"

int main(int count, char **words) {
    const int64_t model = 500 << 20, item = 256 << 10;
    const double pressures[] = {0.2, 0.5, 0.75, 0.95};
    assay_error error;
    assay_runtime *runtime = NULL;
    assay_context *device = open_device(count, words, &runtime);

    assay_profile host = {.size = sizeof host};
    CHECK(assay_profile_host(runtime, &host, &error));
    printf("host: %s, %s tier, %d threads, %d workers\n", host.kind, host.tier, host.threads, host.workers);

    assay_memory memory = {.size = sizeof memory};
    int64_t largest = 0;
    CHECK(assay_memory_measure(device, NULL, &memory, &error));
    CHECK(assay_largest_batch(memory.available_bytes, model, item, &largest, &error));
    printf("%lld MiB available, at a pressure of %.2f: the largest batch is %lld\n",
           (long long)(memory.available_bytes >> 20), memory.pressure, (long long)largest);

    assay_sizer sizer = {.size = sizeof sizer, .minimum = 4};
    CHECK(assay_sizer_start(&sizer, memory.available_bytes, model, item, &error));
    for (int i = 0; i < ASSAY_COUNT(pressures); i++) {
        long long before = sizer.batch, after = assay_sizer_follow(&sizer, pressures[i]);
        printf("pressure %.2f: from %lld to %lld\n", pressures[i], before, after);
    }

    EXPECT(ASSAY_OUT_OF_MEMORY,
           assay_largest_batch(memory.available_bytes, memory.available_bytes, item, &largest, &error));
    return assay_close(runtime, stderr) != 0;
}

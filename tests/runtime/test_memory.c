// The accounts of a device's memory, and batch sizes.
#include "check.h"

#include <unistd.h>

enum { MIB = 1 << 20 };

static void *take(assay_context *device, const char *op, int64_t bytes) {
    assay_error *error = &(assay_error){0};
    void *memory = NULL;
    OK(assay_allocate(device, op, bytes, &memory, error));
    REQUIRE((uintptr_t)memory % 256 == 0);
    return memory;
}

TEST(live_and_peak_bytes_are_kept_by_op) {
    void *first = take(self->device, "a", 100), *second = take(self->device, "a", 50);
    OK(assay_release(self->device, first, error));
    REFUSED(assay_release(self->device, first, error), ASSAY_BAD_INPUT, "no live allocation");
    void *third = take(self->device, "b", 70);
    assay_memory a = memory_of(self->device, "a"), all = memory_of(self->device, NULL);
    REQUIRE(a.allocations == 1 && a.live_bytes == 50 && a.peak_bytes == 150 && third == first);
    REQUIRE(all.allocations == 2 && all.live_bytes == 120 && all.peak_bytes == 150);
    REQUIRE(all.available_bytes > 0 && all.pressure > 0 && all.pressure < 1);
    REQUIRE(memory_of(self->device, "c").peak_bytes == 0);
    REFUSED(assay_allocate(self->device, "a", -1, &first, error), ASSAY_BAD_INPUT, "-1");
    OK(assay_release(self->device, second, error));
    OK(assay_release(self->device, third, error));
}

TEST(fusion_makes_no_intermediate_tensor) {
    const assay_tensor *x = ones(self->device, SHAPE(ASSAY_F32, 1000));
    assay_request *fused = CALL("fused", x, x, x);
    fused->attributes = "expr=relu((a+b)*c)-exp(a*b)/(c+b)";
    OK(assay_dispatch(fused, error));
    kept(fused->outputs[0]);
    REQUIRE(memory_of(self->device, NULL).peak_bytes == 8000 && memory_of(self->device, "fused").live_bytes == 4000);
}

TEST(fragmentation_is_that_of_the_free_list) {
    void *parts[8];
    for (int i = 0; i < 8; i++)
        parts[i] = take(self->device, "parts", MIB);
    REQUIRE(memory_of(self->device, NULL).reserved_bytes == 8 * MIB &&
            memory_of(self->device, NULL).fragmentation == 0);
    for (int i = 0; i < 8; i += 2)
        OK(assay_release(self->device, parts[i], error));
    assay_memory holes = memory_of(self->device, NULL);
    REQUIRE(holes.free_ranges == 4 && holes.free_bytes == 4 * MIB && holes.fragmentation == 0.75);
    OK(assay_release(self->device, parts[1], error));
    holes = memory_of(self->device, NULL);
    REQUIRE(holes.free_ranges == 3 && holes.largest_free_bytes == 3 * MIB && holes.fragmentation == 1 - 3.0 / 5);
    assay_memory_trim(self->device);
    REQUIRE(memory_of(self->device, NULL).reserved_bytes == 8 * MIB);
    for (int i = 3; i < 8; i += 2)
        OK(assay_release(self->device, parts[i], error));
    REQUIRE(memory_of(self->device, NULL).free_ranges == 1);
    assay_memory_trim(self->device);
    REQUIRE(memory_of(self->device, NULL).reserved_bytes == 0);
}

TEST(allocations_never_overlap) {
    struct {
        char *memory;
        int64_t bytes;
    } live[40] = {{0}};
    uint64_t state = 1;
    for (int turn = 0; turn < 3000; turn++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        int own = (int)(state >> 58) % ASSAY_COUNT(live);
        OK(assay_release(self->device, live[own].memory, error));
        live[own].bytes = 1 + (int64_t)(state >> 20 & 0x3fffff) / (1 << (state >> 50 & 15));
        live[own].memory = take(self->device, "random", live[own].bytes);
        for (int i = 0; i < ASSAY_COUNT(live); i++)
            REQUIRE(i == own || (uintptr_t)live[i].memory + live[i].bytes <= (uintptr_t)live[own].memory ||
                    (uintptr_t)live[own].memory + live[own].bytes <= (uintptr_t)live[i].memory);
    }
    for (int i = 0; i < ASSAY_COUNT(live); i++)
        OK(assay_release(self->device, live[i].memory, error));
    assay_memory_trim(self->device);
    REQUIRE(memory_of(self->device, NULL).reserved_bytes == 0);
}

static int count_lines(FILE *file, const char *words) {
    char line[256];
    int count = 0;
    flockfile(file);
    for (rewind(file); fgets(line, sizeof line, file);)
        count += strstr(line, words) != NULL;
    fseek(file, 0, SEEK_END);
    funlockfile(file);
    return count;
}

TEST(old_allocations_are_leaks_and_reports_come_on_their_own) {
    FILE *log = tmpfile();
    void *old = take(self->device, "cache", 2048);
    usleep(20000);
    REQUIRE(memory_of(self->device, NULL).leaks == 0 && memory_of(self->device, NULL).oldest_seconds >= 0.02);
    assay_memory_options options = {sizeof options, .leak_seconds = 0.01, .report_seconds = 0.002, .stream = log};
    OK(assay_memory_watch(self->device, &options, error));
    REQUIRE(memory_of(self->device, "cache").leaks == 1 && memory_of(self->device, "cache").leaked_bytes == 2048);
    for (int waited = 0; waited < 60000 && count_lines(log, "2.0 KiB from cache") < 3; waited++)
        usleep(1000);
    options.report_seconds = 0;
    OK(assay_memory_watch(self->device, &options, error));
    int reports = count_lines(log, "memory of");
    usleep(10000);
    assay_memory_report(self->device, log);
    REQUIRE(reports >= 3 && count_lines(log, "2.0 KiB from cache") == reports + 1);
    options.leak_seconds = -1;
    REFUSED(assay_memory_watch(self->device, &options, error), ASSAY_BAD_INPUT, "leak_seconds");
    OK(assay_release(self->device, old, error));
    fclose(log);
}

TEST(what_is_alive_at_shutdown_is_a_leak) {
    FILE *log = tmpfile();
    assay_runtime *runtime = NULL;
    assay_context *device = NULL;
    OK(assay_open(&runtime, error));
    OK(assay_context_open(runtime, assay_context_name(self->device), &device, error));
    take(device, "forgotten", 100);
    REQUIRE(assay_close(runtime, log) == 1 && count_lines(log, "100 bytes from forgotten") == 1);
    fclose(log);
}

TEST(the_largest_batch_fits_or_is_an_error) {
    int64_t batch = -1;
    OK(assay_largest_batch(1024 * MIB + 5, 500 * MIB, MIB / 4, &batch, error));
    REQUIRE(batch == 2096);
    OK(assay_largest_batch(110, 100, 10, &batch, error));
    REQUIRE(batch == 1);
    REFUSED(assay_largest_batch(109, 100, 10, &batch, error), ASSAY_OUT_OF_MEMORY, "do not fit");
    REFUSED(assay_largest_batch(109, 100, 0, &batch, error), ASSAY_BAD_INPUT, "1 byte");
    REQUIRE(batch == 0);
}

TEST(the_sizer_follows_pressure_within_its_limits) {
    assay_sizer sizer = {.size = sizeof sizer, .minimum = 2};
    OK(assay_sizer_start(&sizer, 10000, 3000, 10, error));
    REQUIRE(sizer.batch == 400 && sizer.maximum == 700);
    const double pressures[] = {0.3, 0.7, 0.2, 0.9, 0.91, 0, 0, 0, 0, 0, 0, 0, NAN};
    const int64_t batches[] = {400, 400, 500, 375, 187, 233, 291, 363, 453, 566, 700, 700, 700};
    for (int i = 0; i < ASSAY_COUNT(batches); i++)
        REQUIRE(assay_sizer_follow(&sizer, pressures[i]) == batches[i]);
    for (int i = 0; i < 12; i++)
        assay_sizer_follow(&sizer, 1);
    REQUIRE(sizer.batch == 2 && assay_sizer_follow(&sizer, 0.1) == 3);

    sizer = (assay_sizer){.size = sizeof sizer, .maximum = 64};
    OK(assay_sizer_start(&sizer, 10000, 3000, 10, error));
    REQUIRE(sizer.batch == 64);
    REFUSED(assay_sizer_start(&sizer, 2999, 3000, 10, error), ASSAY_OUT_OF_MEMORY, "do not fit");
    sizer.minimum = 64;
    REFUSED(assay_sizer_start(&sizer, 3100, 3000, 10, error), ASSAY_OUT_OF_MEMORY, "only 10 fit");
    sizer.minimum = 65;
    REFUSED(assay_sizer_start(&sizer, 10000, 3000, 10, error), ASSAY_BAD_INPUT, "minimum");
}

// A new kind of device, `toy`, with one kernel. Its addresses are not the host's, as on a card: assay reaches its
// memory only through `copy` and `set`. It has no queue, so all work is done by the time that its call returns.
//     cc -O2 -shared -fPIC $(pkg-config --cflags assay) new_device.c -o new_device.so
//     assay check --plugin new_device.so --device toy --filter 'neg *'
#include <assay/plugin.h>
#include <stdlib.h>
#include <time.h>

#define MEMORY_BYTES ((int64_t)256 << 20)
#define DEVICE_BIT ((uintptr_t)1 << 55) // set in every address of the device

typedef struct toy {
    int64_t used_bytes;
    struct timespec marks[2];
} toy;

// From a host address to the device's, and back.
static void *translate(const void *address) {
    return (void *)((uintptr_t)address ^ DEVICE_BIT);
}

static assay_status open_toy(int index, void **context, assay_device_facts *facts, assay_error *error) {
    if (index != 0)
        return assay_fail(error, ASSAY_DEVICE_ABSENT, "there is only toy:0");
    snprintf(facts->name, sizeof facts->name, "Toy accelerator");
    facts->processors = 1;
    facts->memory_bytes = MEMORY_BYTES;
    *context = calloc(1, sizeof(toy));
    return *context ? ASSAY_OK : assay_fail(error, ASSAY_OUT_OF_MEMORY, "no memory to open the device");
}

static int64_t available_bytes(void *context) {
    return MEMORY_BYTES - ((toy *)context)->used_bytes;
}

static assay_status allocate(void *context, size_t bytes, assay_block *block, assay_error *error) {
    block->bytes = (bytes / 256 + 1) * 256;
    block->handle = (int64_t)block->bytes <= available_bytes(context) ? aligned_alloc(256, block->bytes) : NULL;
    if (!block->handle)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "the device has no room for %zu bytes", bytes);
    block->memory = translate(block->handle);
    ((toy *)context)->used_bytes += (int64_t)block->bytes;
    return ASSAY_OK;
}

static void release(void *context, const assay_block *block) {
    ((toy *)context)->used_bytes -= (int64_t)block->bytes;
    free(block->handle);
}

static assay_status copy(void *context, void *to, const void *from, size_t bytes, assay_direction direction,
                         assay_error *error) {
    (void)context, (void)error;
    memcpy(direction == ASSAY_TO_HOST ? to : translate(to), direction == ASSAY_TO_DEVICE ? from : translate(from),
           bytes);
    return ASSAY_OK;
}

static assay_status set(void *context, void *to, int byte, size_t bytes, assay_error *error) {
    (void)context, (void)error;
    memset(translate(to), byte, bytes);
    return ASSAY_OK;
}

static assay_status synchronize(void *context, bool every_stream, assay_error *error) {
    (void)context, (void)every_stream, (void)error;
    return ASSAY_OK;
}

static assay_status mark(void *context, int which, assay_error *error) {
    (void)error;
    clock_gettime(CLOCK_MONOTONIC, &((toy *)context)->marks[which]);
    return ASSAY_OK;
}

static assay_status elapsed(void *context, double *seconds, assay_error *error) {
    (void)error;
    const struct timespec *marks = ((toy *)context)->marks;
    *seconds = (double)(marks[1].tv_sec - marks[0].tv_sec) + 1e-9 * (double)(marks[1].tv_nsec - marks[0].tv_nsec);
    return ASSAY_OK;
}

static assay_status negate(const assay_call *call, assay_error *error) {
    (void)error;
    const float *x = translate(call->inputs[0]->data);
    float *out = translate(call->outputs[0]->data);
    int64_t count = assay_element_count(call->outputs[0]);
    for (int64_t i = 0; i < count; i++)
        out[i] = -x[i];
    return ASSAY_OK;
}

const assay_plugin *assay_plugin_entry(void) {
    static const assay_device device = {
        .size = sizeof device,
        .kind = "toy",
        .type = kDLExtDev,
        .open = open_toy,
        .close = free,
        .available_bytes = available_bytes,
        .allocate = allocate,
        .release = release,
        .copy = copy,
        .set = set,
        .synchronize = synchronize,
        .mark = mark,
        .elapsed = elapsed,
    };
    static const assay_kernel kernel = {ASSAY_KERNEL("neg", ASSAY_ONLY(ASSAY_F32), negate), .contiguous = true};
    static const assay_backend backend = {
        .size = sizeof backend, .name = "mine", .device = "toy", .kernels = &kernel, .kernel_count = 1};
    static const assay_plugin plugin = {
        .size = sizeof plugin,
        .abi_version = ASSAY_ABI_VERSION,
        .backends = &backend,
        .backend_count = 1,
        .devices = &device,
        .device_count = 1,
    };
    return &plugin;
}

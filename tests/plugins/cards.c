// A node of make-believe cards, `card:N`, whose clocks count the bytes that they move, so that speeds are exact.
//     CARDS=N             how many there are; default 1
//     CARDS_FIRST=N       the number of card:0, as when a scheduler hides the others
//     CARD_<number>=HOW   wrong, broken, waits, or a factor on its times such as 1.1
//     CARDS_MODEL, CARDS_DRIVER
// One that waits makes the file $CARDS_GATE when it meets 7 elements, and goes on once that is removed.
#include <assay/plugin.h>
#include <stdlib.h>
#include <unistd.h>

#define MEMORY_BYTES (4 << 20)
#define BYTES_PER_SECOND 1e11

typedef struct card {
    const char *behaviour;
    double clock, marks[2];
} card;

// A worker opens one device.
static card only;

static const char *variable(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value ? value : otherwise;
}

static bool is(const char *behaviour) {
    return strcmp(only.behaviour, behaviour) == 0;
}

static assay_status open_card(int index, void **context, assay_device_facts *facts, assay_error *error) {
    if (index >= strtol(variable("CARDS", "1"), NULL, 10))
        return assay_fail(error, ASSAY_DEVICE_ABSENT, "there is no such card");
    char name[32];
    long number = strtol(variable("CARDS_FIRST", "0"), NULL, 10) + index;
    snprintf(name, sizeof name, "CARD_%ld", number);
    only = (card){.behaviour = variable(name, "")};
    if (is("broken"))
        return assay_fail(error, ASSAY_DEVICE_FAULT, "it has fallen off the bus");
    snprintf(facts->name, sizeof facts->name, "%s", variable("CARDS_MODEL", "Card One"));
    snprintf(facts->driver, sizeof facts->driver, "%s", variable("CARDS_DRIVER", "1.0"));
    snprintf(facts->uuid, sizeof facts->uuid, "CARD-%ld", number);
    facts->processors = 1;
    facts->memory_bytes = MEMORY_BYTES;
    *context = &only;
    return ASSAY_OK;
}

static int64_t available_bytes(void *context) {
    (void)context;
    return MEMORY_BYTES;
}

static assay_status allocate(void *context, size_t bytes, assay_block *block, assay_error *error) {
    (void)context;
    block->bytes = (bytes / 256 + 1) * 256;
    block->memory = aligned_alloc(256, block->bytes);
    return block->memory ? ASSAY_OK : assay_fail(error, ASSAY_OUT_OF_MEMORY, "no room for %zu bytes", bytes);
}

static void release(void *context, const assay_block *block) {
    (void)context;
    free(block->memory);
}

static assay_status copy(void *context, void *to, const void *from, size_t bytes, assay_direction direction,
                         assay_error *error) {
    (void)context, (void)direction, (void)error;
    memcpy(to, from, bytes);
    only.clock += 2 * (double)bytes / BYTES_PER_SECOND;
    return ASSAY_OK;
}

static assay_status set(void *context, void *to, int byte, size_t bytes, assay_error *error) {
    (void)context, (void)error;
    memset(to, byte, bytes);
    return ASSAY_OK;
}

static assay_status synchronize(void *context, bool every_stream, assay_error *error) {
    (void)context, (void)every_stream, (void)error;
    return ASSAY_OK;
}

static assay_status mark(void *context, int which, assay_error *error) {
    (void)context, (void)error;
    only.marks[which] = only.clock;
    return ASSAY_OK;
}

static assay_status elapsed(void *context, double *seconds, assay_error *error) {
    (void)context, (void)error;
    *seconds = only.marks[1] - only.marks[0];
    return ASSAY_OK;
}

static void wait_at_gate(void) {
    const char *path = variable("CARDS_GATE", "");
    FILE *gate = fopen(path, "w");
    if (gate)
        fclose(gate);
    while (access(path, F_OK) == 0)
        usleep(10000);
    only.behaviour = "";
}

static assay_status negate(const assay_call *call, assay_error *error) {
    (void)error;
    const float *x = call->inputs[0]->data;
    float *out = call->outputs[0]->data;
    int64_t count = assay_element_count(call->outputs[0]);
    if (is("waits") && count == 7)
        wait_at_gate();
    for (int64_t i = 0; i < count; i++)
        out[i] = is("wrong") && i == 6 ? x[i] : -x[i];
    double factor = strtod(only.behaviour, NULL);
    only.clock += (factor > 0 ? factor : 1) * (1e-6 + 8 * (double)count / BYTES_PER_SECOND);
    return ASSAY_OK;
}

const assay_plugin *assay_plugin_entry(void) {
    static const assay_device device = {
        .size = sizeof device,
        .kind = "card",
        .type = kDLExtDev,
        .open = open_card,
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
        .size = sizeof backend, .name = "mine", .device = "card", .kernels = &kernel, .kernel_count = 1};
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

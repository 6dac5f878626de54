// Seeded random programs give the same bits through the queue as by direct calls.
#include "check.h"

enum { PROGRAMS = 60, OPS = 150, BUFFERS = 8, ROWS = 4, MOST_COLUMNS = 160, LENGTH = 2 * ROWS * MOST_COLUMNS };

// One run of a program. Its operands are views into a few buffers, so that they meet in every way.
typedef struct program {
    uint64_t random;
    assay_context *device;
    assay_queue *queues[2]; // NULL for direct calls
    assay_tensor *buffers[BUFFERS];
    int64_t columns;
    int rarity;              // of the operands and ops that end a launch
    uint64_t history;        // a hash of every status, and of every result that was read
    int ran, elements, nans; // the calls that were valid, and what was read
} program;

// SplitMix64.
static uint64_t draw_bits(program *run) {
    uint64_t bits = run->random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static int draw(program *run, int count) {
    return (int)(draw_bits(run) % (uint64_t)count);
}

static void remember(program *run, const void *bytes, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        run->history = (run->history ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
}

// Any NaN matches any other, as in the judge: which of two NaNs a sum gives is up to the compiler of each kernel.
static void read_buffer(program *run, int buffer, assay_error *error) {
    assay_value raw[LENGTH], values[LENGTH];
    assay_dtype dtype = assay_dtype_of(assay_tensor_view(run->buffers[buffer]));
    OK(assay_tensor_to_host(run->buffers[buffer], raw, error));
    assay_load(dtype, raw, 0, 1, LENGTH, values);
    for (int i = 0; i < LENGTH; i++) {
        bool is_nan = assay_is_float(dtype) && isnan(values[i].real);
        remember(run, is_nan ? &(assay_value){.real = NAN} : &values[i], sizeof *values);
        run->nans += is_nan;
    }
    run->elements += LENGTH;
}

// Without fresh values, a few NaNs would soon have spread to every element.
static void renew_buffer(program *run, int buffer, assay_dtype dtype, assay_error *error) {
    assay_value raw[LENGTH];
    for (int i = 0; i < LENGTH; i++) {
        assay_value value = {.integer = (int64_t)draw_bits(run) >> 32};
        if (assay_is_float(dtype))
            value.real = 0x1p-30 * (double)value.integer + 0.5;
        assay_store(dtype, raw, i, 1, 1, &value);
    }
    assay_tensor_free(run->buffers[buffer]);
    OK(assay_tensor_from_host(run->device, SHAPE(dtype, LENGTH), raw, &run->buffers[buffer], error));
}

// Mostly a matrix in one half of a buffer. It may be shifted or strided, and an input may be one that broadcasts.
static assay_tensor *draw_operand(program *run, int group, bool is_input, assay_error *error) {
    DLTensor view = *assay_tensor_view(run->buffers[group + 2 * draw(run, BUFFERS / 2)]);
    int64_t shape[] = {ROWS, run->columns}, strides[] = {run->columns, 1}, first = draw(run, 2) * ROWS * run->columns;
    int kind = draw(run, 24 * run->rarity);
    view.ndim = !is_input || kind > 3 ? 2 : kind / 2;
    view.shape = shape + 2 - view.ndim;
    view.strides = strides + 2 - view.ndim;
    if (kind == 4 || (view.ndim < 2 && draw(run, 2)))
        first = draw(run, ROWS * (int)run->columns);
    if (kind == 5)
        memcpy(strides, (int64_t[]){1, ROWS}, sizeof strides);
    if (kind == 6 && is_input)
        shape[1] = 1;
    view.byte_offset = (uint64_t)(first * assay_element_bytes(&view));
    assay_tensor *made = NULL;
    OK(assay_tensor_wrap(run->device, &view, &made, error));
    return made;
}

// Those that make NaNs of negative values are drawn less often.
static int draw_operation(program *run) {
    int operation = draw(run, 2) ? draw(run, ASSAY_OP_POW + 1) : ASSAY_OP_NEG + draw(run, 14);
    bool spoils = operation == ASSAY_OP_POW || operation == ASSAY_OP_SQRT || operation == ASSAY_OP_LOG;
    return spoils && draw(run, 3) ? draw_operation(run) : operation;
}

static void draw_op(program *run, assay_error *error) {
    static const struct {
        const char *op, *attributes;
        int inputs;
    } others[] = {{"fused", "expr=relu((a+b)*c)", 3},
                  {"softmax", NULL, 1},
                  {"roll", "shifts=3", 1},
                  {"weighted_add", "alpha=0.3 beta=-1.7", 2}};
    int operation = draw_operation(run), group = draw(run, 2);
    int other = draw(run, 10 * run->rarity * ASSAY_COUNT(others)), inputs = assay_arity(operation),
        way = draw(run, 32 * run->rarity);
    assay_request request = {ASSAY_REQUEST(assay_operation_name(operation))};
    if (other < ASSAY_COUNT(others)) {
        request.op = others[other].op;
        request.attributes = others[other].attributes;
        inputs = others[other].inputs;
    }
    assay_tensor *operands[4] = {0};
    for (int i = 0; i <= inputs; i++)
        operands[i] = draw_operand(run, group, i > 0, error);
    request.outputs[0] = operands[0];
    for (int i = 0; i < inputs; i++)
        request.inputs[i] = operands[1 + i];
    // Now and then it is a direct call all the same, or goes to a second queue.
    assay_queue *queue = way == 0 ? NULL : run->queues[way == 1];
    assay_status status = queue ? assay_enqueue(queue, &request, NULL, error) : assay_dispatch(&request, error);
    remember(run, &status, sizeof status);
    run->ran += status == ASSAY_OK;
    for (int i = 0; i <= inputs; i++)
        assay_tensor_free(operands[i]);
}

static void run_program(program *run, assay_error *error) {
    const assay_dtype dtypes[] = {draw(run, ASSAY_BF16 + 1), draw(run, ASSAY_I64 + 1)};
    run->columns = 1 + draw(run, MOST_COLUMNS);
    for (int i = 0; i < BUFFERS; i++)
        renew_buffer(run, i, dtypes[i % 2], error);
    for (int i = 0; i < OPS; i++) {
        draw_op(run, error);
        if (draw(run, 10 + 10 * run->rarity) > 0)
            continue;
        int buffer = draw(run, BUFFERS);
        read_buffer(run, buffer, error);
        renew_buffer(run, buffer, dtypes[buffer % 2], error);
    }
    for (int i = 0; i < BUFFERS; i++) {
        read_buffer(run, i, error);
        assay_tensor_free(run->buffers[i]);
    }
}

TEST(random_programs_give_the_bits_of_direct_calls) {
    const assay_queue_options options[] = {{.timeout = INFINITY},
                                           {.max_batch = 200, .timeout = INFINITY},
                                           {.max_batch = 16, .timeout = 1e-4, .dynamic = true}};
    int64_t ran = 0, batched = 0, launches = 0, nans = 0, elements = 0;
    for (int seed = 0; seed < PROGRAMS; seed++) {
        program direct = {(uint64_t)seed, .device = self->device, .rarity = 1 + seed % 4 * 2}, queued = direct;
        for (int i = 0; i < 2; i++)
            queued.queues[i] = queue_on(self->device, options[seed % 3]);
        run_program(&direct, error);
        run_program(&queued, error);
        assay_fail(error, ASSAY_OK, "seed %d", seed);
        REQUIRE(direct.history == queued.history);
        nans += direct.nans;
        elements += direct.elements;
        ran += direct.ran;
        batched += seed % 3 < 2 ? statistics_of(queued.queues[0]).executed : 0;
        launches += seed % 3 < 2 ? statistics_of(queued.queues[0]).launches : 0;
        for (int i = 0; i < 2; i++)
            OK(assay_queue_close(queued.queues[i], error));
    }
    printf("  %lld calls were valid; with no timeout, %lld took %lld launches; %.0f%% of the values were NaN\n",
           (long long)ran, (long long)batched, (long long)launches, 100 * (double)nans / (double)elements);
    // The programs must not have become trivial.
    REQUIRE(4 * nans < elements && 2 * ran > PROGRAMS * OPS && 2 * launches < batched);
}

// Long chains fill a launch, and are large enough for the host's threads to share.
TEST(chains_of_large_steps_keep_their_order) {
    enum { CHAINS = 5, ROUNDS = 15 };
    assay_queue *queue = queue_on(self->device, (assay_queue_options){.max_batch = 4096, .timeout = INFINITY});
    const assay_tensor *one = vector(self->device, FLOATS(1));
    assay_tensor *sums[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        sums[i] = ones(self->device, SHAPE(ASSAY_F32, i ? 9000 + i : ASSAY_MAX_STEP_ELEMENTS));
    for (int round = 0; round < ROUNDS; round++)
        for (int i = 0; i < CHAINS; i++) {
            OK(assay_enqueue(queue, CALL_INTO(sums[i], "add", sums[i], sums[i]), NULL, error));
            OK(assay_enqueue(queue, CALL_INTO(sums[i], "add", sums[i], one), NULL, error));
        }
    OK(assay_flush(queue, error));
    REQUIRE(statistics_of(queue).launches == 3);
    for (int i = 0; i < CHAINS; i++)
        REQUIRE(holds(result_of(CALL("min", sums[i])), FLOATS(65535)) &&
                holds(result_of(CALL("max", sums[i])), FLOATS(65535)));
}

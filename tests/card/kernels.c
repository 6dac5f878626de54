// The backend `plain` of the device `card`: add of f32, matmul of matrices, and a softmax that is always wrong.
// Its faults:
//   bad-add       add's last element is wrong
//   brief         add takes 10 us, not 2 ms
//   flips         of each million elements of products, one has its lowest bit flipped
//   bad-operand   one pair of inputs in 16 gives a wrong product
//   bad-low-bits  every third product of f32 is wrong, if the factors use their lowest bit
//   droops        a product is wrong if the card was idle before it
//   narrow        sums of halves keep 16 bits
//   interrupts    the thousandth product sends SIGTERM to its supervisor
//   vendor        the backend is named `nvidia`
//   truncates     sums of halves keep 24 bits, and round toward zero
//   waits         at its first add of 7 elements it makes the file $CARD_GATE, and goes on once that is removed
#include "device.h"

#include <assay/element.h>
#include <assay/probes.h>
#include <signal.h>
#include <unistd.h>

enum { LONGEST_ROW = 256, FLIPS_EVERY = 1000000 };
// So slow that a soak of half a minute is a hundred products.
static const double FLOPS_PER_SECOND = 1.6e7, ADD_SECONDS = 2e-3, BRIEF_SECONDS = 1e-5;

static assay_status supports_add(const assay_call *call, assay_error *error) {
    int64_t count = assay_element_count(call->outputs[0]);
    bool alike = assay_element_count(call->inputs[0]) == count && assay_element_count(call->inputs[1]) == count;
    return alike ? ASSAY_OK : assay_fail(error, ASSAY_UNSUPPORTED, "it does not broadcast");
}

static void wait_at_gate(void) {
    static bool has_waited;
    const char *path = getenv("CARD_GATE");
    FILE *gate = path && !has_waited ? fopen(path, "w") : NULL;
    if (!gate)
        return;
    fclose(gate);
    while (access(path, F_OK) == 0)
        usleep(10000);
    has_waited = true;
}

static assay_status add(const assay_call *call, assay_error *error) {
    (void)error;
    const float *a = call->inputs[0]->data, *b = call->inputs[1]->data;
    float *out = call->outputs[0]->data;
    int64_t count = assay_element_count(call->outputs[0]);
    if (count == 7 && has("waits"))
        wait_at_gate();
    for (int64_t i = 0; i < count; i++)
        out[i] = a[i] + b[i];
    if (count && has("bad-add"))
        out[count - 1] += 1;
    spend((has("brief") ? BRIEF_SECONDS : ADD_SECONDS) + 12.0 * (double)count / BYTES_PER_SECOND);
    return ASSAY_OK;
}

static assay_status supports_matmul(const assay_call *call, assay_error *error) {
    for (int i = 0; i < 2; i++)
        if (call->inputs[i]->ndim != 2 || !assay_element_count(call->inputs[i]) ||
            call->inputs[i]->shape[1] > LONGEST_ROW)
            return assay_fail(error, ASSAY_UNSUPPORTED, "it takes only matrices of 1 to %d columns", LONGEST_ROW);
    return ASSAY_OK;
}

// The sums are of f64. `digits`, unless it is 0, is how many bits of each partial sum are left, rounding toward zero.
static void multiply_row(const assay_value *a, const assay_value *b, int64_t terms, int64_t columns, int digits,
                         assay_value *sums) {
    memset(sums, 0, (size_t)columns * sizeof *sums);
    for (int64_t term = 0; term < terms; term++) {
        double factor = a[term].real;
#pragma omp simd
        for (int64_t column = 0; column < columns; column++)
            sums[column].real += factor * b[term * columns + column].real;
        for (int64_t column = 0; digits && column < columns; column++)
            sums[column].integer &= -(INT64_C(1) << (53 - digits));
    }
}

static bool uses_lowest_bit(const DLTensor *floats) {
    uint32_t bits = 0;
    for (int64_t i = 0; i < assay_element_count(floats); i++)
        bits |= ((const uint32_t *)floats->data)[i];
    return bits & 1;
}

static assay_status matmul(const assay_call *call, assay_error *error) {
    (void)error;
    static assay_value b[LONGEST_ROW * LONGEST_ROW];
    static int64_t made;
    const DLTensor *out = call->outputs[0];
    int64_t rows = out->shape[0], columns = out->shape[1], terms = call->inputs[0]->shape[1];
    bool of_halves = ASSAY_ONLY(call->dtype) & ASSAY_HALVES;
    int digits = of_halves && has("narrow") ? 16 : of_halves && has("truncates") ? 24 : 0;
    assay_value a[LONGEST_ROW] = {{0}}, sums[LONGEST_ROW];
    assay_read(call->inputs[1], 0, terms * columns, b);
    for (int64_t row = 0; row < rows; row++) {
        assay_read(call->inputs[0], row * terms, terms, a);
        multiply_row(a, b, terms, columns, digits, sums);
        assay_write(out, row * columns, columns, sums);
    }
    char *elements = out->data;
    if (has("bad-operand") && assay_mix((uint64_t)a[0].integer, (uint64_t)b[0].integer) % 16 == 0)
        *elements ^= 1;
    static int with_low_bits;
    if (has("bad-low-bits") && call->dtype == ASSAY_F32 && uses_lowest_bit(call->inputs[0]) && ++with_low_bits % 3 == 2)
        *elements ^= 1;
    if (has("droops") && has_rested())
        *elements ^= 4;
    int64_t due = FLIPS_EVERY - 1 - made % FLIPS_EVERY;
    if (has("flips") && due < rows * columns)
        elements[due * assay_element_bytes(out)] ^= 1;
    made += rows * columns;
    if (has("interrupts") && made == 1000 * rows * columns)
        kill(getppid(), SIGTERM);
    spend(2.0 * (double)(rows * columns * terms) / FLOPS_PER_SECOND);
    return ASSAY_OK;
}

static assay_status write_nothing(const assay_call *call, assay_error *error) {
    (void)call, (void)error;
    return ASSAY_OK;
}

const assay_plugin *assay_plugin_entry(void) {
    static const assay_kernel kernels[] = {
        {ASSAY_KERNEL("add", ASSAY_ONLY(ASSAY_F32), add), .supports = supports_add, .contiguous = true},
        {ASSAY_KERNEL("matmul", ASSAY_FLOATS, matmul), .supports = supports_matmul, .contiguous = true},
        {ASSAY_KERNEL("softmax", ASSAY_FLOATS, write_nothing)},
        {ASSAY_KERNEL("exp", ASSAY_ONLY(ASSAY_F32), exponential), .supports = supports_model_kernel},
        {ASSAY_KERNEL("scaled_matmul", ASSAY_ONLY(ASSAY_E4M3) | ASSAY_ONLY(ASSAY_I8), scaled_matmul),
         .supports = supports_model_kernel},
        {ASSAY_KERNEL("attention", ASSAY_ONLY(ASSAY_BF16), attention), .supports = supports_model_kernel}};
    enum { MODEL_KERNELS = 3 };
    static assay_backend backend = {.size = sizeof backend, .device = "card", .kernels = kernels};
    backend.kernel_count = ASSAY_COUNT(kernels) - (has("versatile") ? 0 : MODEL_KERNELS);
    backend.name = has("vendor") ? "nvidia" : "plain";
    static const assay_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = ASSAY_ABI_VERSION,
                                        .backends = &backend,
                                        .backend_count = 1,
                                        .devices = &card_device,
                                        .device_count = 1};
    return &plugin;
}

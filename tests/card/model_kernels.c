// The kernels of the device `card` that only the soak runs: exp, attention, and matmuls of 8 bits. To keep other tests
// short, it has them only with the word `versatile` among its faults. Their own faults:
//   bad-fp8=N, bad-int8=N, bad-attention=N, bad-exp=N   its Nth run has one bit of one result flipped
//   dull-exp      exp is always off by 2^-12 of its value
#include "device.h"

#include <assay/element.h>
#include <math.h>

enum { SIDE = 128, BAD_ELEMENT = 3 * SIDE + 17 };
static const double RUN_SECONDS = 0.015;

static void finish(const assay_call *call, const char *fault, int *runs) {
    if (++*runs == has(fault))
        ((char *)call->outputs[0]->data)[BAD_ELEMENT * assay_element_bytes(call->outputs[0])] ^= 2;
    spend(RUN_SECONDS);
}

assay_status supports_model_kernel(const assay_call *call, assay_error *error) {
    bool fits =
        assay_element_count(call->inputs[0]) == SIDE * SIDE && assay_element_count(call->outputs[0]) == SIDE * SIDE;
    return fits ? ASSAY_OK : assay_fail(error, ASSAY_UNSUPPORTED, "it takes only the soak's calls");
}

static assay_value inputs[3][SIDE * SIDE], results[SIDE * SIDE];

static void read_inputs(const assay_call *call, int count) {
    for (int i = 0; i < count; i++)
        assay_read(call->inputs[i], 0, SIDE * SIDE, inputs[i]);
}

assay_status exponential(const assay_call *call, assay_error *error) {
    (void)error;
    static int runs;
    double factor = has("dull-exp") ? 1 + 0x1p-12 : 1;
    read_inputs(call, 1);
    for (int i = 0; i < SIDE * SIDE; i++)
        results[i].real = factor * exp(inputs[0][i].real);
    assay_write(call->outputs[0], 0, SIDE * SIDE, results);
    finish(call, "bad-exp", &runs);
    return ASSAY_OK;
}

// The product of int8 has no scales, and that of fp8 one for each factor.
assay_status scaled_matmul(const assay_call *call, assay_error *error) {
    (void)error;
    static int runs[2];
    bool is_fp8 = call->dtype == ASSAY_E4M3;
    assay_value scales[2] = {{.real = 1}, {.real = 1}};
    read_inputs(call, 2);
    for (int i = 0; i < 2 && is_fp8; i++)
        assay_read(call->inputs[2 + i], 0, 1, &scales[i]);
    for (int i = 0; i < SIDE * SIDE; i++) {
        const assay_value *row = inputs[0] + i / SIDE * SIDE, *column = inputs[1] + i % SIDE;
        results[i].integer = 0;
        for (int term = 0; term < SIDE; term++)
            if (is_fp8)
                results[i].real += row[term].real * column[term * SIDE].real * scales[0].real * scales[1].real;
            else
                results[i].integer += row[term].integer * column[term * SIDE].integer;
    }
    assay_write(call->outputs[0], 0, SIDE * SIDE, results);
    finish(call, is_fp8 ? "bad-fp8" : "bad-int8", &runs[is_fp8]);
    return ASSAY_OK;
}

static void attend(const assay_value *query, assay_value *out) {
    double total = 0;
    memset(out, 0, SIDE * sizeof *out);
    for (int key = 0; key < SIDE; key++) {
        double score = 0;
        for (int i = 0; i < SIDE; i++)
            score += query[i].real * inputs[1][key * SIDE + i].real;
        double weight = exp(score / sqrt(SIDE));
        total += weight;
        for (int i = 0; i < SIDE; i++)
            out[i].real += weight * inputs[2][key * SIDE + i].real;
    }
    for (int i = 0; i < SIDE; i++)
        out[i].real /= total;
}

assay_status attention(const assay_call *call, assay_error *error) {
    (void)error;
    static int runs;
    read_inputs(call, 3);
    for (int row = 0; row < SIDE; row++)
        attend(inputs[0] + row * SIDE, results + row * SIDE);
    assay_write(call->outputs[0], 0, SIDE * SIDE, results);
    finish(call, "bad-attention", &runs);
    return ASSAY_OK;
}

// A kernel that takes only contiguous, aligned f16 with extents in multiples of 8, and is tested on exactly that.
//     cc -O2 -shared -fPIC $(pkg-config --cflags assay) narrow.c -o narrow.so
//     assay check --plugin narrow.so --filter 'maximum *'
#include <assay/plugin.h>

typedef int16_t eight_halves __attribute__((vector_size(16)));

static assay_status supports(const assay_call *call, assay_error *error) {
    const DLTensor *a = call->inputs[0], *b = call->inputs[1];
    // A scalar has no extent for `multiple` to refuse.
    if (a->ndim == 0 || b->ndim == 0)
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes no scalars");
    return b->ndim <= a->ndim ? ASSAY_OK : assay_fail(error, ASSAY_UNSUPPORTED, "it broadcasts only b");
}

// Integers that are ordered as the floats with these bits are, with a NaN of either sign on top.
static eight_halves order(eight_halves bits) {
    eight_halves magnitude = bits & 0x7fff, negative = (bits < 0) & (magnitude <= 0x7c00);
    return magnitude ^ negative;
}

static assay_status maximum(const assay_call *call, assay_error *error) {
    (void)error;
    const eight_halves *a = call->inputs[0]->data, *b = call->inputs[1]->data;
    eight_halves *out = call->outputs[0]->data;
    int64_t vectors = assay_element_count(call->outputs[0]) / 8;
    int64_t b_vectors = assay_element_count(call->inputs[1]) / 8; // no extent is 1, so all of b repeats
    for (int64_t i = 0, j = 0; i < vectors; i++, j = j + 1 < b_vectors ? j + 1 : 0) {
        eight_halves a_wins = order(a[i]) > order(b[j]);
        out[i] = (a[i] & a_wins) | (b[j] & ~a_wins);
    }
    return ASSAY_OK;
}

static const assay_kernel kernels[] = {
    {ASSAY_KERNEL("maximum", ASSAY_ONLY(ASSAY_F16), maximum), .supports = supports, .contiguous = true, .alignment = 16,
     .multiple = 8},
};

ASSAY_BACKEND_PLUGIN("narrow", "cpu", kernels)

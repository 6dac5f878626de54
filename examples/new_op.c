// A new op: `dot` multiplies two tensors of one shape and sums along the last axis. It has a shape rule, a reference,
// an accuracy rule and a kernel.
//     cc -O2 -shared -fPIC $(pkg-config --cflags assay) new_op.c -o new_op.so -lm
//     assay check --plugin new_op.so --filter 'dot *'
#include <assay/element.h>

static int64_t row_length(const DLTensor *tensor) {
    return tensor->shape[tensor->ndim - 1];
}

static assay_status infer(const assay_call *call, assay_shape *out, assay_error *error) {
    const DLTensor *a = call->inputs[0], *b = call->inputs[1];
    if (a->ndim == 0)
        return assay_fail(error, ASSAY_DIMENSION_CONSTRAINT_VIOLATED, "a has no axis to sum along");
    if (a->ndim != b->ndim || memcmp(a->shape, b->shape, (size_t)a->ndim * sizeof *a->shape) != 0)
        return assay_fail(error, ASSAY_ELEMENTWISE_MISMATCH, "a and b differ in shape");
    for (; out->rank < a->ndim - 1; out->rank++)
        out->extent[out->rank] = a->shape[out->rank];
    return ASSAY_OK;
}

static int last_axis(const assay_call *call, int input) {
    return 1 << (call->inputs[input]->ndim - 1);
}

static void cost(const assay_call *call, double *bytes, double *flops) {
    (void)bytes;
    *flops = 2 * (double)assay_element_count(call->inputs[0]);
}

// ASSAY_SUM bounds the error from the number of terms and the sum of their magnitudes.
static void evaluate(const assay_call *call, const assay_truth *truth) {
    int64_t length = row_length(call->inputs[0]);
    for (int64_t i = 0; i < truth->count; i++) {
        truth->value[i].real = 0;
        truth->terms[i] = (double)length;
        for (int64_t k = 0; k < length; k++) {
            assay_value a = {0}, b = {0};
            assay_read(call->inputs[0], (truth->first + i) * length + k, 1, &a);
            assay_read(call->inputs[1], (truth->first + i) * length + k, 1, &b);
            double term = a.real * b.real;
            truth->value[i].real += term;
            truth->scale[i] += isfinite(term) ? fabs(term) : 0;
        }
    }
}

static assay_status dot(const assay_call *call, assay_error *error) {
    (void)error;
    const DLTensor *a = call->inputs[0], *b = call->inputs[1], *out = call->outputs[0];
    int64_t rows = assay_element_count(out), length = row_length(a);
    int64_t a_step = a->strides[a->ndim - 1], b_step = b->strides[b->ndim - 1];
    for (int64_t row = 0; row < rows; row++) {
        const float *a_row = (const float *)a->data + assay_offset(a, row * length);
        const float *b_row = (const float *)b->data + assay_offset(b, row * length);
        float sum = 0;
        for (int64_t k = 0; k < length; k++)
            sum += a_row[k * a_step] * b_row[k * b_step];
        ((float *)out->data)[assay_offset(out, row)] = sum;
    }
    return ASSAY_OK;
}

static const assay_op op = {
    .size = sizeof op,
    .name = "dot",
    .inputs = {{.name = "a"}, {.name = "b"}},
    .outputs = {{.name = "out"}},
    .dtypes = ASSAY_ONLY(ASSAY_F32),
    .infer = infer,
    .accuracy = ASSAY_SUM,
    .fills = ASSAY_FILL_SIGNED | ASSAY_FILL_INTEGERS | ASSAY_FILL_SPECIAL,
    .example = "a=4x16 b=4x16",
    .cost = cost,
    .row_axes = last_axis,
    .cases = "let n={0..17,255,256,257}\n"
             "dot f32 a=5x${n} b=5x${n}\n"
             "dot f32 a=6x33{,:t,:pitch3,:rev(1)} b=6x33{,:step2,:offset1} out={,:step2}\n"
             "dot f32 a=3x4 b=3x5 expect=elementwise_mismatch\n"
             "dot f32 a=1024x1024 b=1024x1024 timed",
};

const assay_plugin *assay_plugin_entry(void) {
    static const assay_reference reference = {.size = sizeof reference, .op = "dot", .evaluate = evaluate};
    static const assay_kernel kernel = {ASSAY_KERNEL("dot", ASSAY_ONLY(ASSAY_F32), dot)};
    static const assay_backend backend = {
        .size = sizeof backend, .name = "mine", .device = "cpu", .kernels = &kernel, .kernel_count = 1};
    static const assay_plugin plugin = {
        .size = sizeof plugin,
        .abi_version = ASSAY_ABI_VERSION,
        .backends = &backend,
        .backend_count = 1,
        .references = &reference,
        .reference_count = 1,
        .ops = &op,
        .op_count = 1,
    };
    return &plugin;
}

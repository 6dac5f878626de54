// A backend of f32 matmul that errs as the environment variable SUMS says, for the diagnoses and contracts.
#include <assay/element.h>
#include <stdlib.h>

static bool is(const char *behaviour) {
    const char *chosen = getenv("SUMS");
    return chosen && strstr(chosen, behaviour);
}

static assay_status supports(const assay_call *call, assay_error *error) {
    bool matrices = call->inputs[0]->ndim == 2 && call->inputs[1]->ndim == 2;
    return matrices ? ASSAY_OK : assay_fail(error, ASSAY_UNSUPPORTED, "it takes only matrices");
}

static assay_status multiply(const assay_call *call, assay_error *error) {
    (void)error;
    const float *a = call->inputs[0]->data, *b = call->inputs[1]->data;
    float *out = call->outputs[0]->data;
    int64_t m = call->inputs[0]->shape[0], k = call->inputs[0]->shape[1], n = call->inputs[1]->shape[1];
    int64_t terms = is("whole blocks") && k > 4 ? k / 4 * 4 : k;
    bool narrow = is("narrow"), backwards = is("varies") && ((int *)call->plan)[0]++ % 2;
    memset(out, 0, (size_t)(m * n) * sizeof *out);
#pragma omp parallel for if (m * n * k > 1 << 20)
    for (int64_t i = 0; i < m; i++)
        for (int64_t step = 0; step < terms; step++) {
            int64_t p = backwards ? terms - 1 - step : step;
            float factor = narrow ? (float)assay_round(ASSAY_F16, 1024.0 * a[i * k + p]) / 1024 : a[i * k + p];
#pragma omp simd
            for (int64_t j = 0; j < n; j++)
                out[i * n + j] += factor * b[p * n + j];
        }
    if (is("one element"))
        out[m / 2 * n + n / 3] += 1;
    return ASSAY_OK;
}

static assay_status prepare(const assay_call *call, assay_plan *plan, assay_error *error) {
    (void)call;
    plan->data = calloc(1, sizeof(int));
    return plan->data ? ASSAY_OK : assay_fail(error, ASSAY_OUT_OF_MEMORY, "no memory for the plan");
}

static void release(const assay_call *call) {
    free(call->plan);
}

const assay_plugin *assay_plugin_entry(void) {
    static assay_contract contract = {.size = sizeof contract};
    static assay_kernel kernel = {.size = sizeof kernel,
                                  .op = "matmul",
                                  .dtypes = ASSAY_ONLY(ASSAY_F32),
                                  .run = multiply,
                                  .supports = supports,
                                  .prepare = prepare,
                                  .release = release,
                                  .contiguous = true};
    static const assay_backend backend = {
        .size = sizeof backend, .name = "sums", .device = "cpu", .kernels = &kernel, .kernel_count = 1};
    static const assay_plugin plugin = {
        .size = sizeof plugin, .abi_version = ASSAY_ABI_VERSION, .backends = &backend, .backend_count = 1};
    contract.input_bits = is("narrow") ? 11 : 0;
    contract.nondeterministic = is("varies");
    contract.accumulator_bits = is("coarse") ? 3 : 0;
    kernel.contract = is("declared") ? &contract : NULL;
    return &plugin;
}

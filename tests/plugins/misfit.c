// A backend with one kernel, add of contiguous f32, that misbehaves as the environment variable MISFIT says. Most of
// its faults need exactly 7 elements, so that the cases around one can be seen to pass.
#include <assay/element.h>
#include <stdlib.h>
#include <unistd.h>

static bool is(const char *behaviour) {
    const char *chosen = getenv("MISFIT");
    return chosen && strcmp(chosen, behaviour) == 0;
}

static float flushed(float value) {
    return fpclassify(value) == FP_SUBNORMAL ? copysignf(0, value) : value;
}

static assay_status refuse_or_accept(const assay_call *call, assay_error *error) {
    float *a = call->inputs[0]->data;
    if (is("accepts"))
        return ASSAY_OK;
    if (is("spoils then refuses"))
        a[0] = 42;
    return assay_fail(error,
                      is("refuses vaguely")   ? ASSAY_INVALID
                      : is("refuses wrongly") ? ASSAY_OVERLAP
                                              : ASSAY_ELEMENTWISE_MISMATCH,
                      "the lengths differ");
}

// `calls` counts the runs of one plan.
static assay_status misbehave(const assay_call *call, int calls, assay_error *error) {
    float *a = call->inputs[0]->data, *out = call->outputs[0]->data;
    if (is("wrong"))
        out[6] += 1;
    if (is("wrong later") && calls > 0)
        out[3] = -out[3];
    if (is("crashes")) {
        puts("last words");
        abort();
    }
    while (is("hangs"))
        pause();
    if (is("exits"))
        exit(0);
    if (is("prints"))
        puts("</testsuite> \x1b[31m 9 passed, 0 failed \xff");
    if (is("writes after") || is("writes before"))
        out[is("writes after") ? 8 : -1] = 1;
    if (is("reads after") || is("reads before"))
        (void)((volatile float *)a)[is("reads after") ? 7 : -1];
    if (is("changes input"))
        a[2] = 42;
    if (is("overruns workspace"))
        ((char *)call->workspace)[call->workspace_bytes] = 1;
    if (is("leaks") || is("borrows")) {
        void *memory = call->allocator->allocate(call->allocator, 100);
        if (is("borrows"))
            call->allocator->release(call->allocator, memory);
    }
    if (is("refuses valid") || is("faults"))
        return assay_fail(error, is("faults") ? ASSAY_DEVICE_FAULT : ASSAY_INVALID, "seven is <unlucky>");
    return ASSAY_OK;
}

static assay_status add(const assay_call *call, assay_error *error) {
    const float *a = call->inputs[0]->data, *b = call->inputs[1]->data;
    float *out = call->outputs[0]->data, *remembered = call->plan;
    int64_t count = assay_element_count(call->outputs[0]);
    if (count != assay_element_count(call->inputs[0]) || count != assay_element_count(call->inputs[1]))
        return refuse_or_accept(call, error);
    int calls = (int)remembered[0]++;
    for (int64_t i = 0; i < count - (count == 7 && is("skips the last")); i++) {
        float sum = is("flushes") || is("flushes by contract") ? flushed(flushed(a[i]) + flushed(b[i])) : a[i] + b[i];
        if (is("leaves NaN unwritten") && isnan(sum))
            continue;
        remembered[1 + i] = is("replays") && calls > 0 ? remembered[1 + i] : sum;
        out[i] = remembered[1 + i] + (is("reads output") ? 0 * out[i] : -0.0F);
    }
    if (is("wrong on tails") && count % 4 == 3 && count > 8)
        out[count - 1] = 0;
    return count == 7 ? misbehave(call, calls, error) : ASSAY_OK;
}

static assay_status prepare(const assay_call *call, assay_plan *plan, assay_error *error) {
    plan->workspace_bytes = 40;
    plan->data = calloc(1 + (size_t)assay_element_count(call->outputs[0]), sizeof(float));
    return plan->data ? ASSAY_OK : assay_fail(error, ASSAY_OUT_OF_MEMORY, "no memory for the plan");
}

static void release(const assay_call *call) {
    free(call->plan);
}

const assay_plugin *assay_plugin_entry(void) {
    static const assay_contract contract = {.size = sizeof contract, .flushes_subnormals = true};
    static assay_kernel kernel = {.size = sizeof kernel,
                                  .op = "add",
                                  .dtypes = ASSAY_ONLY(ASSAY_F32),
                                  .run = add,
                                  .prepare = prepare,
                                  .release = release,
                                  .contiguous = true};
    static assay_backend backend = {
        .size = sizeof backend, .name = "misfit", .device = "cpu", .kernels = &kernel, .kernel_count = 1};
    static assay_plugin plugin = {
        .size = sizeof plugin, .abi_version = ASSAY_ABI_VERSION, .backends = &backend, .backend_count = 1};
    kernel.contract = is("flushes by contract") ? &contract : NULL;
    kernel.size += is("other size") ? 8 : 0;
    kernel.op = is("misspelt op") ? "ad" : "add";
    backend.validates = getenv("MISFIT_VALIDATES");
    backend.device = is("other device") ? "cuda" : "cpu";
    plugin.abi_version += is("other version");
    if (is("crashes loading"))
        abort();
    if (is("exits loading"))
        exit(0);
    return &plugin;
}

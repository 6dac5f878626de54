// A backend for `fused` and for batches, in f32, that takes the shortcut which the environment variable SHORTCUT names.
#include <assay/element.h>
#include <assay/expression.h>
#include <assay/plugin.h>

static bool takes(const char *shortcut) {
    const char *chosen = getenv("SHORTCUT");
    return chosen && strcmp(chosen, shortcut) == 0;
}

static double operate(assay_operation operation, double a, double b) {
    switch (operation) {
    case ASSAY_OP_ADD:
        return a + b;
    case ASSAY_OP_SUB:
        return a - b;
    case ASSAY_OP_MUL:
        return a * b;
    case ASSAY_OP_DIV:
        return takes("rough division") ? a / b * (1 + 0x1p-21) : a / b;
    case ASSAY_OP_MAXIMUM:
        return isnan(a) || a > b ? a : b;
    case ASSAY_OP_RELU:
        return takes("relu drops NaN") ? fmax(a, 0) : a < 0 ? 0 : a;
    case ASSAY_OP_EXP:
        return takes("rough exp") ? exp(a) * (1 + 0x1p-19) : exp(a);
    default:
        return -a;
    }
}

// An input's element, where inputs repeat only as a whole.
static double element_of(const DLTensor *input, int64_t element) {
    return ((const float *)input->data)[element % assay_element_count(input)];
}

static double narrowed(double value) {
    if (takes("f16 between steps"))
        return assay_round(ASSAY_F16, value);
    if (takes("flushes between steps") && fabs(value) < 0x1p-126)
        return copysign(0, value);
    return takes("f64 between steps") ? value : (float)value;
}

static assay_status run_fused(const assay_call *call, assay_error *error) {
    (void)error;
    assay_expression tree;
    assay_expression_read(call, &tree);
    for (int64_t element = 0; element < assay_element_count(call->outputs[0]); element++) {
        double values[ASSAY_MAX_NODES] = {0}, last = 0;
        for (int i = 0; i < tree.count; i++) {
            const assay_node *node = &tree.nodes[i];
            const int *from = node->arguments;
            last = node->operation == ASSAY_OP_INPUT      ? element_of(call->inputs[from[0]], element)
                   : node->operation == ASSAY_OP_CONSTANT ? node->constant
                                                          : operate(node->operation, values[from[0]], values[from[1]]);
            values[i] = assay_arity(node->operation) ? narrowed(last) : last;
        }
        ((float *)call->outputs[0]->data)[element] = (float)last;
    }
    return ASSAY_OK;
}

static assay_status run_alone(const assay_call *call, assay_error *error) {
    (void)error;
    for (int64_t i = 0; i < assay_element_count(call->outputs[0]); i++)
        ((float *)call->outputs[0]->data)[i] =
            (float)operate(*(const assay_operation *)call->data, element_of(call->inputs[0], i),
                           element_of(call->inputs[call->input_count - 1], i));
    return ASSAY_OK;
}

static void run_step(const assay_step *step) {
    const float *a = step->inputs[0], *b = step->inputs[1];
    int count = takes("whole blocks only") && step->count > 256 ? step->count / 256 * 256 : step->count;
    for (int i = 0; i < count; i++)
        ((float *)step->out)[i] = (float)operate(step->operation, a[i % step->period[0]],
                                                 b[takes("repeats no input") ? i : i % step->period[1]]);
}

static assay_status run_batch(const assay_call *call, const assay_step *steps, int count, assay_error *error) {
    (void)call, (void)error;
    // The last chain goes first, which is as right as any order of chains.
    for (int end = takes("32 steps at most") && count > 32 ? 32 : count, first = end - 1; first >= 0; first--) {
        if (steps[first].follows && !takes("ignores chains"))
            continue;
        for (int i = first; i < end; i++)
            run_step(&steps[i]);
        end = first;
    }
    return ASSAY_OK;
}

#define ALONE(name, operation)                                                                                         \
    {                                                                                                                  \
        ASSAY_KERNEL(name, ASSAY_ONLY(ASSAY_F32), run_alone), .data = &(const assay_operation) {                       \
            operation                                                                                                  \
        }                                                                                                              \
    }

static const assay_kernel kernels[] = {{ASSAY_KERNEL("fused", ASSAY_ONLY(ASSAY_F32), run_fused), .contiguous = true},
                                       ALONE("sub", ASSAY_OP_SUB),
                                       ALONE("neg", ASSAY_OP_NEG),
                                       ALONE("maximum", ASSAY_OP_MAXIMUM)};

const assay_plugin *assay_plugin_entry(void) {
    static const assay_backend backend = {sizeof backend, "shortcuts",          "cpu",
                                          kernels,        ASSAY_COUNT(kernels), .run_batch = run_batch};
    static const assay_plugin plugin = {sizeof plugin, ASSAY_ABI_VERSION, &backend, .backend_count = 1};
    return &plugin;
}

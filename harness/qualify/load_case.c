// A case as a load of the soak. Its result depends on the order of the sums, so the host cannot know its bits. The
// judge holds one run to the op's bounds, and the same prepared kernel must then give the same bits every time.
#include "cases/fill.h"
#include "judge/diagnosis.h"
#include "qualify/load.h"

enum { POISON = 0xff };

typedef struct case_load {
    load load;
    test_case parsed;
    int output; // the operand that is checked
    heap heap;
    char *on_host[MAX_OPERANDS], *on_device[MAX_OPERANDS];
    void *judged; // on the device
    prepared_kernel prepared;
} case_load;

// The probes take whole grains.
static int64_t padded_bytes(const case_load *own, int operand) {
    int64_t grain = 8 * (int64_t)ASSAY_PROBE_GRAIN;
    return divide_up(tensor_dense_bytes(&own->parsed.call.operands[operand]), grain) * grain;
}

static assay_status run_once(case_load *own, assay_error *error) {
    const prepared_kernel *prepared = &own->prepared;
    stage_doing(own->load.stage, own->load.name.text);
    TRY(prepared->kernel->run(&prepared->bound.abi, error));
    return prepared->kernel->collect ? prepared->kernel->collect(&prepared->bound.abi, error) : ASSAY_OK;
}

static assay_status run_case(load *load, uint64_t seed, batch *batch, assay_error *error) {
    (void)seed;
    case_load *own = (case_load *)load;
    const tensor *shape = &own->parsed.call.operands[own->output];
    for (int repeat = 0; repeat < load->repeats; repeat++) {
        TRY(run_once(own, error));
        if (own->judged)
            TRY(stage_compare(load->stage, own->on_device[own->output], own->judged, padded_bytes(own, own->output),
                              error));
    }
    assay_mismatches found;
    TRY(load_mark_end(load, error));
    TRY(load_take_mismatches(load, &found, batch, error));
    batch->elements = own->judged ? (double)load->repeats * (double)tensor_count(shape) : 0;
    batch->damage = difference_phrase(shape, &found);
    return ASSAY_OK;
}

static void free_host_copies(case_load *own) {
    for (int i = 0; i < MAX_OPERANDS; i++) {
        free(own->on_host[i]);
        own->on_host[i] = NULL;
    }
}

static void close_case(load *load) {
    case_load *own = (case_load *)load;
    free_host_copies(own);
    prepared_kernel_close(&own->prepared);
    heap_close(&own->heap);
}

static assay_status place_operands(case_load *own, assay_error *error) {
    const stage_context *stage = own->load.stage;
    const call *call = &own->parsed.call;
    session_signal(stage->session, -1, "drawing the inputs", SETUP_TIMEOUTS);
    EACH_OPERAND_FROM(call, i, 0, op_operand_count(call->op)) {
        int64_t bytes = padded_bytes(own, i);
        TRY(heap_take(&own->heap, call->op->name, bytes, (void **)&own->on_device[i], error));
        if (!(own->on_host[i] = calloc(1, (size_t)bytes)))
            return out_of_memory(error);
    }
    EACH_INPUT(call, i) {
        DLTensor view = tensor_view(&call->operands[i], own->on_host[i]);
        fill_input(&own->parsed, i, stage->options.seed, 0, &view);
    }
    bound_call bound;
    call_bind(call, own->on_host, &bound);
    if (call->op->finish_fill)
        call->op->finish_fill(&bound.abi, own->parsed.fill, (uint64_t)stage->options.seed);
    EACH_INPUT(call, i) {
        TRY(device_copy(stage->device, own->on_device[i], own->on_host[i], padded_bytes(own, i), ASSAY_TO_DEVICE,
                        error));
    }
    return stage_wait(stage, error);
}

assay_status load_case(stage_context *stage, const char *line, const char *name, const backend *backend, load **made,
                       assay_error *error) {
    TRY(load_new((load){phrase_of("%s on %s", name, backend->name), stage, .has_one_seed = true, .run = run_case,
                        .close = close_case},
                 sizeof(case_load), made, error));
    case_load *own = (case_load *)*made;
    const call *call = &own->parsed.call;
    own->heap = heap_on(stage->device, 0);
    TRY(case_parse(&stage->session->registry.ops, line, &own->parsed, error));
    own->output = op_input_count(call->op);
    // A user's plugin may have an op of its own by that name.
    if (!stage->probes.compare || !op_is_built_in(call->op) ||
        !(backend_dtypes(backend, call->op) & ASSAY_ONLY(call->dtype)))
        return ASSAY_UNSUPPORTED;
    TRY(place_operands(own, error));
    TRY(stage_prepare(stage, &own->prepared, backend, call, own->on_device, &own->heap, error));
    const assay_contract *contract = own->prepared.kernel->contract;
    return contract && contract->nondeterministic ? ASSAY_UNSUPPORTED : ASSAY_OK;
}

static assay_status judge_output(const case_load *own, oracle *oracle, batch *batch, assay_error *error) {
    const stage_context *stage = own->load.stage;
    const assay_contract *contract = own->prepared.kernel->contract;
    judged_output judged = {
        .contract = contract ? contract : &(assay_contract){0}, .got = own->on_host[own->output], .poison = POISON};
    stage_on_host(stage);
    TRY(oracle_open(oracle, registry_reference(&stage->session->registry, own->parsed.call.op), &own->parsed, NULL,
                    own->on_host, error));
    TRY(compare_output(oracle, own->output, stage->options.seed, &judged, 1, error));
    if (!(batch->is_wrong = judged.evidence.wrong))
        return ASSAY_OK;
    finding found;
    diagnose(oracle, own->output, &judged, &found);
    batch->damage = phrase_of("%.*s", (int)strcspn(found.reason, "\n"), found.reason);
    return ASSAY_OK;
}

assay_status load_judge(load *load, batch *batch, assay_error *error) {
    case_load *own = (case_load *)load;
    const device *device = load->stage->device;
    char *out = own->on_device[own->output];
    int64_t bytes = padded_bytes(own, own->output);
    *batch = (struct batch){0};
    TRY(heap_take(&own->heap, "the judged run", bytes, &own->judged, error));
    TRY(device_set(device, out, POISON, bytes, error));
    TRY(run_once(own, error));
    TRY(device_copy(device, own->judged, out, bytes, ASSAY_WITHIN_DEVICE, error));
    TRY(device_set(device, out, POISON, bytes, error));
    TRY(stage_wait(load->stage, error));
    TRY(device_copy(device, own->on_host[own->output], own->judged, bytes, ASSAY_TO_HOST, error));
    TRY(stage_wait(load->stage, error));
    oracle oracle = {0};
    assay_status status = judge_output(own, &oracle, batch, error);
    oracle_close(&oracle);
    free_host_copies(own);
    return status;
}

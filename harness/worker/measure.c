// Times a trial's kernels and its reference.
#include "worker/measure.h"

#include "device/timing.h"
#include "worker/execute.h"
#include "worker/fresh_inputs.h"

// Reading alone is faster than copying, by up to a third on the devices at hand. Beyond this, no figure is believed.
static const double HIGHEST_EFFICIENCY = 1.5;
static const double MOST_REFERENCE_FLOPS = 2e10;

typedef struct timed_call {
    trial *trial;
    kernel_test *test;
    fresh_inputs inputs;
} timed_call;

// The backend gets its state of the process here, so that this costs no time between the marks.
static assay_status prepare_sample(void *context, int sample, assay_error *error) {
    timed_call *call = context;
    TRY(fresh_inputs_upload(&call->inputs, sample, error));
    session_signal(call->trial->session, call->test->number, "timing the kernel", 1);
    return ASSAY_OK;
}

static assay_status enqueue_call(void *context, assay_error *error) {
    timed_call *call = context;
    bool own_stream = call->test->answer->contract.default_stream_only;
    // The marks are on our stream, so the host has to stand between them and work on another. That time counts too.
    if (own_stream)
        TRY(device_wait(&call->trial->session->device, true, error));
    TRY(kernel_test_enqueue(call->trial, call->test, "timing the kernel", error));
    return own_stream ? device_wait(&call->trial->session->device, true, error) : ASSAY_OK;
}

static assay_status collect_call(void *context, assay_error *error) {
    timed_call *call = context;
    TRY(kernel_test_collect(call->test, error));
    TRY(device_wait(&call->trial->session->device, true, error));
    session_signal(call->trial->session, -1, "timing the kernel", SETUP_TIMEOUTS);
    return ASSAY_OK;
}

assay_status kernel_test_time(trial *trial, kernel_test *test, assay_error *error) {
    session *session = trial->session;
    const call *call = &trial->parsed->call;
    answer *answer = test->answer;
    double bytes = 0, flops = 0;
    call_cost_of_values(call, trial->staging.host_inputs, &bytes, &flops);
    // A kernel that keeps only some bits of its inputs runs on the units for the halves, and is held to their rate.
    assay_dtype units = answer->contract.input_bits && call->dtype == ASSAY_F32 ? ASSAY_F16 : call->dtype;
    bool computes = flops > 0 && ASSAY_ONLY(units) & (ASSAY_FLOATS | ASSAY_QUANTISED);
    TRY(session_measure(session, computes ? ASSAY_ONLY(units) : 0, error));
    TRY(staging_upload(&trial->staging, FIRST_POISON, error));
    timed_call timed = {.trial = trial, .test = test};
    TRY(fresh_inputs_open(&timed.inputs, trial, error));
    timing timing;
    TRY(time_work(&session->device,
                  &(timed_work){.before = prepare_sample,
                                .enqueue = enqueue_call,
                                .after = collect_call,
                                .may_have_threads = test->backend->origin != PLUGIN_OWN,
                                .context = &timed},
                  &timing, error));
    answer->timed = true;
    answer->dtype = units;
    answer->copy_rate = session->copy_rate;
    answer->flop_rate = computes ? session->flop_rates[units] : NAN;
    double efficiency = fmax(bytes / answer->copy_rate, flops / answer->flop_rate) / timing.median;
    answer->measurement =
        (measurement){.time_us = 1e6 * timing.median,
                      .noise = timing.noise,
                      .ops_per_s = 1 / timing.median,
                      .gbps = 1e-9 * bytes / timing.median,
                      .gflops = flops > 0 ? 1e-9 * flops / timing.median : NAN,
                      .efficiency = efficiency,
                      // A Winograd transform does fewer multiplications than are counted.
                      .above_ceiling = efficiency > HIGHEST_EFFICIENCY * (answer->contract.winograd ? 4 : 1)};
    return ASSAY_OK;
}

double trial_time_reference(const trial *trial) {
    const call *call = &trial->parsed->call;
    double bytes = 0, flops = 0;
    call_cost(call, &bytes, &flops);
    bool is_sampled = call->op->sampled_from > 0 && flops > call->op->sampled_from;
    if (is_sampled || flops > MOST_REFERENCE_FLOPS)
        return NAN;
    session_signal(trial->session, -1, "timing the reference", SETUP_TIMEOUTS);
    // The readback memory is free between runs, and its pages are in place.
    double start = seconds_now();
    assay_error unused = NO_ERROR;
    oracle timed;
    assay_status status = oracle_open(&timed, registry_reference(&trial->session->registry, call->op), trial->parsed,
                                      NULL, trial->staging.host_inputs, &unused);
    EACH_OUTPUT(call, i) {
        DLTensor out = staging_view(&trial->staging, trial->staging.readback, i);
        if (status == ASSAY_OK)
            status = oracle_compute(&timed, i, &out, &unused);
    }
    oracle_close(&timed);
    return status == ASSAY_OK ? seconds_now() - start : NAN;
}

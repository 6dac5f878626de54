// When the batch queue flushes, what becomes of each op, and its statistics.
#include "check.h"

#include <unistd.h>

static const assay_queue_options patient = {.timeout = INFINITY};

static assay_outcome outcome_of(const assay_handle *handle) {
    assay_error *error = &(assay_error){0};
    assay_outcome outcome = {.size = sizeof outcome};
    OK(assay_handle_poll(handle, &outcome, error));
    return outcome;
}

static void add_times(assay_queue *queue, assay_tensor *sum, const assay_tensor *term, int times) {
    assay_error *error = &(assay_error){0};
    for (int i = 0; i < times; i++)
        OK(assay_enqueue(queue, CALL_INTO(sum, "add", sum, term), NULL, error));
}

TEST(it_flushes_at_its_size_and_by_hand) {
    assay_queue *queue = queue_on(self->device, patient);
    assay_tensor *sum = vector(self->device, FLOATS(0, 1)), *one = vector(self->device, FLOATS(1));
    add_times(queue, sum, one, 31);
    REQUIRE(statistics_of(queue).depth == 31 && statistics_of(queue).executed == 0);
    add_times(queue, sum, one, 17);
    REQUIRE(statistics_of(queue).depth == 16 && statistics_of(queue).queued == 48);
    usleep(2000);
    OK(assay_flush(queue, error));
    OK(assay_flush(queue, error));
    assay_queue_statistics found = statistics_of(queue);
    REQUIRE(found.executed == 48 && found.failed == 0 && found.depth == 0 && found.launches == 2);
    REQUIRE(found.automatic_flushes == 1 && found.manual_flushes == 1);
    REQUIRE(found.mean_batch == 24 && found.largest_batch == 32 && found.occupancy == 0.75);
    REQUIRE(found.mean_wait_seconds >= 0.002 * 16 / 48 && found.mean_run_seconds > 0);
    REQUIRE(found.ops_per_second > 0 && found.ops_per_second <= 48 / 0.002 && holds(sum, FLOATS(48, 49)));
}

TEST(fifty_adds_are_one_launch) {
    assay_queue *queue = queue_on(self->device, (assay_queue_options){.max_batch = 64, .timeout = INFINITY});
    const assay_tensor *x = ones(self->device, SHAPE(ASSAY_F32, 1000));
    assay_request add;
    for (int i = 0; i < 50; i++) {
        add = *CALL("add", x, x);
        OK(assay_enqueue(queue, &add, NULL, error));
        kept(add.outputs[0]);
    }
    OK(assay_flush(queue, error));
    REQUIRE(statistics_of(queue).launches == 1 &&
            holds(part_of(self->device, add.outputs[0], 0, 2, 999), FLOATS(2, 2)));
}

TEST(the_timeout_flushes_while_no_one_calls) {
    assay_queue *queue = NULL;
    OK(assay_queue_open(self->device, NULL, &queue, error));
    assay_tensor *x = vector(self->device, FLOATS(3));
    for (int round = 1; round <= 3; round++) {
        assay_handle *handle = NULL;
        OK(assay_enqueue(queue, CALL_INTO(x, "neg", x), &handle, error));
        for (int waited = 0; waited < 60000 && !outcome_of(handle).done; waited++)
            usleep(1000);
        assay_outcome outcome = outcome_of(handle);
        REQUIRE(outcome.done && outcome.status == ASSAY_OK && outcome.batch == 1);
        REQUIRE(outcome.wait_seconds >= 0.00999 && outcome.run_seconds > 0);
        REQUIRE(statistics_of(queue).automatic_flushes == round);
        assay_handle_free(handle);
        usleep(round == 1 ? 40000 : 0); // long enough for the clock to go to sleep
    }
    REQUIRE(holds(x, FLOATS(-3)));
}

TEST(a_handle_outlasts_its_queue_and_waiting_never_hangs) {
    assay_queue *queue = queue_on(self->device, patient);
    assay_tensor *x = vector(self->device, FLOATS(3));
    assay_handle *first = NULL, *second = NULL;
    OK(assay_enqueue(queue, CALL_INTO(x, "square", x), &first, error));
    REQUIRE(!outcome_of(first).done);
    OK(assay_handle_wait(first, error));
    OK(assay_enqueue(queue, CALL_INTO(x, "square", x), &second, error));
    OK(assay_queue_close(queue, error));
    OK(assay_handle_wait(second, error));
    REQUIRE(outcome_of(second).done && holds(x, FLOATS(81)));
    assay_handle_free(first);
    assay_handle_free(second);
}

TEST(closing_the_runtime_runs_what_is_queued) {
    assay_runtime *runtime = NULL;
    assay_context *host = NULL;
    assay_tensor *x = NULL;
    float value = 3;
    OK(assay_open(&runtime, error));
    OK(assay_context_open(runtime, "cpu", &host, error));
    OK(assay_tensor_wrap(host, &(DLTensor){&value, {kDLCPU, 0}, .dtype = {kDLFloat, 32, 1}}, &x, error));
    OK(assay_enqueue(queue_on(host, patient), CALL_INTO(x, "square", x), NULL, error));
    assay_tensor_free(x);
    REQUIRE(value == 3 && assay_close(runtime, stderr) == 0 && value == 9);
}

TEST(a_bad_op_is_refused_at_once_and_harms_no_other) {
    assay_queue *queue = queue_on(self->device, patient);
    assay_tensor *sum = vector(self->device, FLOATS(0, 0)), *three = vector(self->device, FLOATS(1, 2, 3));
    assay_tensor *one = vector(self->device, FLOATS(1)), *whole = ones(self->device, SHAPE(ASSAY_I32, 2));
    assay_tensor *low = part_of(self->device, three, 0, 2, 1), *high = part_of(self->device, three, 1, 2, 1);
    assay_handle *handle = NULL;
    add_times(queue, sum, one, 1);
    REFUSED(assay_enqueue(queue, CALL_INTO(sum, "add", sum, three), &handle, error), ASSAY_ELEMENTWISE_MISMATCH, "b=3");
    REFUSED(assay_enqueue(queue, CALL_INTO(sum, "add", one, one), &handle, error), ASSAY_DIMENSION_CONSTRAINT_VIOLATED,
            "out");
    REFUSED(assay_enqueue(queue, CALL_INTO(sum, "add", sum, whole), &handle, error), ASSAY_DTYPE_MISMATCH, "i32");
    REFUSED(assay_enqueue(queue, CALL_INTO(whole, "exp", whole), &handle, error), ASSAY_DTYPE_MISMATCH, "i32");
    REFUSED(assay_enqueue(queue, CALL_INTO(low, "neg", high), &handle, error), ASSAY_OVERLAP, "share");
    REFUSED(assay_enqueue(queue, CALL_INTO(sum, "add", sum), &handle, error), ASSAY_BAD_INPUT, "input 'b'");
    REFUSED(assay_enqueue(queue, CALL_INTO(sum, "ad", sum, one), &handle, error), ASSAY_UNKNOWN_OP, "'add'");
    if (self->device != self->host)
        REFUSED(assay_enqueue(queue, CALL("neg", vector(self->host, FLOATS(1))), &handle, error), ASSAY_MIXED_DEVICES,
                "queue");
    add_times(queue, sum, one, 1);
    REQUIRE(!handle && statistics_of(queue).depth == 2 && statistics_of(queue).queued == 2);
    OK(assay_flush(queue, error));
    REQUIRE(holds(sum, FLOATS(2, 2)) && holds(three, FLOATS(1, 2, 3)));
}

TEST(an_op_that_fails_in_its_turn_says_so_alone) {
    assay_queue *queue = queue_on(self->device, patient);
    assay_tensor *x = vector(self->device, FLOATS(4, 5)), *out = vector(self->device, FLOATS(0));
    assay_tensor *index = ones(self->device, SHAPE(ASSAY_I64, 1));
    assay_request *requests[] = {CALL_INTO(out, "gather", x, index), CALL_INTO(index, "add", index, index),
                                 CALL_INTO(out, "gather", x, index), CALL_INTO(out, "neg", out)};
    assay_handle *handles[4];
    for (int i = 0; i < 4; i++)
        OK(assay_enqueue(queue, requests[i], &handles[i], error));
    REFUSED(assay_flush(queue, error), ASSAY_INDEX_OUT_OF_RANGE, "is 2");
    OK(assay_flush(queue, error));
    for (int i = 0; i < 4; i++) {
        REFUSED(assay_handle_wait(handles[i], error), i == 2 ? ASSAY_INDEX_OUT_OF_RANGE : ASSAY_OK,
                i == 2 ? "is 2" : "");
        assay_handle_free(handles[i]);
    }
    REQUIRE(statistics_of(queue).failed == 1 && statistics_of(queue).executed == 4 && holds(out, FLOATS(-5)));
}

TEST(other_work_waits_for_the_queued_ops_that_it_touches) {
    assay_queue *queue = queue_on(self->device, patient), *other = queue_on(self->device, patient);
    assay_tensor *x = vector(self->device, FLOATS(2)), *apart = vector(self->device, FLOATS(1)), *brief = NULL;
    OK(assay_enqueue(queue, CALL_INTO(x, "square", x), NULL, error));
    REQUIRE(holds(result_of(CALL("neg", apart)), FLOATS(-1)) && statistics_of(queue).depth == 1);
    OK(assay_enqueue(other, CALL_INTO(x, "add", x, apart), NULL, error));
    REQUIRE(holds(result_of(CALL("neg", x)), FLOATS(-5)));
    // The memory of a freed input is handed out again at once.
    OK(assay_tensor_ones(self->device, SHAPE(ASSAY_F32, 1), &brief, error));
    OK(assay_enqueue(queue, CALL_INTO(x, "add", x, brief), NULL, error));
    assay_tensor_free(brief);
    vector(self->device, FLOATS(100));
    REQUIRE(holds(x, FLOATS(6)));
}

TEST(a_dynamic_queue_steers_toward_its_occupancy) {
    assay_queue *queue = queue_on(self->device, (assay_queue_options){.timeout = INFINITY, .dynamic = true});
    assay_tensor *sum = vector(self->device, FLOATS(0)), *one = vector(self->device, FLOATS(1));
    const int bursts[] = {8, 1, 16, 100}, limits[] = {10, 4, 20, 32};
    for (int i = 0; i < ASSAY_COUNT(bursts); i++) {
        for (int round = 0; round < (bursts[i] == 100 ? 1 : 20); round++) {
            add_times(queue, sum, one, bursts[i]);
            if (bursts[i] < 100)
                OK(assay_flush(queue, error));
        }
        REQUIRE(statistics_of(queue).batch_limit == limits[i]);
    }
    REQUIRE(holds(sum, FLOATS(20 * 25 + 100)));
}

TEST(bad_options_make_no_queue) {
    const assay_queue_options bad[] = {{.max_batch = -1}, {.max_batch = 4097}, {.max_batch = 4, .min_batch = 5},
                                       {.timeout = -1},   {.timeout = NAN},    {.target_occupancy = 1.5}};
    assay_queue *queue = NULL;
    for (int i = 0; i < ASSAY_COUNT(bad); i++) {
        assay_queue_options options = bad[i];
        options.size = sizeof options;
        REFUSED(assay_queue_open(self->device, &options, &queue, error), ASSAY_BAD_INPUT, "a queue needs");
    }
    REFUSED(assay_queue_open(self->device, &patient, &queue, error), ASSAY_BAD_INPUT, "sizeof(assay_queue_options)");
    REQUIRE(!queue);
}

// Many threads in all parts of the runtime at once. `make check-threads` runs this under ThreadSanitizer.
#include "check.h"

#include <pthread.h>

enum { THREADS = 6, ROUNDS = 60 };

typedef struct worker {
    const fixture *shared;
    assay_queue *queue;
    assay_tensor *total;
    const assay_tensor *one;
    FILE *log;
    char op[8]; // one that it registers
    pthread_t thread;
} worker;

static assay_status do_nothing(const assay_call *call, assay_error *error) {
    (void)call, (void)error;
    return ASSAY_OK;
}

static void register_own(const worker *own, assay_error *error) {
    assay_op op = {sizeof op, own->op, "elementwise", {{.name = "x"}}, {{.name = "out"}}, .dtypes = ASSAY_FLOATS};
    OK(assay_register_op(own->shared->runtime, &op, error));
    OK(assay_register_kernel(own->shared->runtime, "cpu", "mine", &(assay_kernel){ASSAY_KERNEL(own->op, 0, do_nothing)},
                             error));
}

static void look_around(const worker *own, assay_error *error) {
    assay_context *host = NULL;
    assay_tensor *copy = NULL;
    assay_shape shape = *SHAPE(ASSAY_F32, 3);
    OK(assay_context_open(own->shared->runtime, "cpu:0", &host, error));
    OK(assay_tensor_to(own->total, host, &copy, error));
    assay_tensor_free(copy);
    OK(assay_infer(own->shared->runtime, "neg", &shape, 1, NULL, &shape, error));
    assay_memory_report(own->shared->device, own->log);
    assay_memory_trim(own->shared->device);
    REQUIRE(statistics_of(own->queue).failed == 0);
    OK(assay_flush(own->queue, error));
}

static void *work(void *argument) {
    const worker *own = argument;
    assay_error *error = &(assay_error){0};
    assay_queue *queue = queue_on(own->shared->device, (assay_queue_options){.timeout = 1e-4, .dynamic = true});
    for (int round = 0; round < ROUNDS; round++) {
        assay_handle *shared = NULL, *private = NULL;
        assay_request *doubled = CALL("add", own->one, own->one);
        OK(assay_enqueue(own->queue, CALL_INTO(own->total, "add", own->total, own->one), &shared, error));
        OK(assay_dispatch(doubled, error));
        assay_tensor *result = doubled->outputs[0];
        OK(assay_enqueue(queue, CALL_INTO(result, "square", result), &private, error));
        OK(assay_handle_poll(shared, &(assay_outcome){.size = sizeof(assay_outcome)}, error));
        if (round % 2)
            OK(assay_handle_wait(round % 4 == 1 ? shared : private, error));
        assay_handle_free(shared);
        assay_handle_free(private);
        REQUIRE(holds(result, FLOATS(4, 4)));
        assay_tensor_free(result);
        if (round == 10)
            register_own(own, error);
        if (round % 16 == 0)
            look_around(own, error);
    }
    OK(assay_queue_close(queue, error));
    return NULL;
}

TEST(threads_share_a_runtime_a_queue_and_a_tensor) {
    worker workers[THREADS],
        model = {self, queue_on(self->device, (assay_queue_options){.max_batch = 4, .timeout = 5e-4}),
                 vector(self->device, FLOATS(0, 1)), vector(self->device, FLOATS(1, 1)), .log = tmpfile()};
    assay_memory_options watch = {sizeof watch, .report_seconds = 1e-3, .stream = model.log};
    OK(assay_memory_watch(self->device, &watch, error));
    for (int i = 0; i < THREADS; i++) {
        workers[i] = model;
        snprintf(workers[i].op, sizeof workers[i].op, "own%d", i);
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    REQUIRE(holds(model.total, FLOATS(THREADS * ROUNDS, THREADS * ROUNDS + 1)));
    REQUIRE(statistics_of(model.queue).executed == THREADS * ROUNDS);
    OK(assay_memory_watch(self->device, &(assay_memory_options){.size = sizeof watch}, error));
    fclose(model.log);
}

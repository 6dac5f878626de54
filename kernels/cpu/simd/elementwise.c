// The elementwise ops, cast and where.
#include "ops.h"

typedef struct elementwise_job {
    operand out, inputs[NEST_OPERANDS - 1];
    int input_count;
    map_loop *map;
    double alpha, beta;
} elementwise_job;

static void apply(run_function *function, elementwise_job *job, const assay_call *call, const DLTensor *out,
                  const DLTensor *const *inputs, int64_t limit) {
    if (assay_element_count(out) == 0)
        return;
    job->out = output_of(call, out);
    for (int input = 0; input < job->input_count; input++)
        job->inputs[input] = operand_of(call, inputs[input]);
    loop_nest nest = elementwise_nest(out, inputs, job->input_count);
    for_each_run(function, job, &nest, limit);
}

static void stream_and_prefetch(const elementwise_job *job, const walk *run, const char *results) {
    const char *next[2] = {0};
    for (int input = 0; input < job->input_count; input++)
        next[input] = address(&job->inputs[input], run->offset[1 + input] + run->count * run->stride[1 + input]);
    stream_and_fetch(address(&job->out, run->offset[0]), results, run->count * job->out.storage.bytes, next,
                     job->input_count);
}

static void map_run(const void *shared, const walk *run) {
    const elementwise_job *job = shared;
    run_buffer buffers[2];
    const void *a = read_run(&job->inputs[0], run->offset[1], run->stride[1], run->count, &buffers[0]), *b = a;
    if (job->input_count == 2)
        b = read_run(&job->inputs[1], run->offset[2], run->stride[2], run->count, &buffers[1]);
    void *out = place_for_run(&job->out, run->offset[0], run->stride[0], &buffers[0]);
    job->map(out, a, b, run->count, job->alpha, job->beta);
    if (job->out.streamed && job->out.storage.native && run->stride[0] == 1)
        stream_and_prefetch(job, run, out);
    else
        write_run(&job->out, run->offset[0], run->stride[0], run->count, out);
}

assay_status run_map(const assay_call *call, assay_error *error) {
    (void)error;
    elementwise_job job = {.input_count = call->input_count,
                           .map = operand_of(call, call->outputs[0]).arithmetic->map[*(const map_name *)call->data],
                           .alpha = assay_real_of(call, "alpha"),
                           .beta = assay_real_of(call, "beta")};
    apply(map_run, &job, call, call->outputs[0], call->inputs, RUN);
    return ASSAY_OK;
}

static void copy_run(const void *shared, const walk *run) {
    const elementwise_job *job = shared;
    move_run(&job->out, &job->inputs[0], run->offset, run->stride, run->count);
}

static void cast_run(const void *shared, const walk *run) {
    const elementwise_job *job = shared;
    const operand *x = &job->inputs[0], *out = &job->out;
    run_buffer buffers[2];
    const void *values = read_run(x, run->offset[1], run->stride[1], run->count, &buffers[0]);
    if (x->storage.compute != out->storage.compute || out->storage.conversion == TO_TRUTH) {
        void *converted = place_for_run(out, run->offset[0], run->stride[0], &buffers[1]);
        x->arithmetic->convert[out->storage.conversion](converted, values, run->count);
        values = converted;
    }
    write_run(out, run->offset[0], run->stride[0], run->count, values);
}

void cast_tensor(const assay_call *call, const DLTensor *out, const DLTensor *x) {
    elementwise_job job = {.input_count = 1};
    if (assay_dtype_of(out) != assay_dtype_of(x))
        apply(cast_run, &job, call, out, &x, RUN);
    else if (out->data != x->data) // which would be the same tensor
        apply(copy_run, &job, call, out, &x, INT64_MAX);
}

assay_status run_cast(const assay_call *call, assay_error *error) {
    (void)error;
    cast_tensor(call, call->outputs[0], call->inputs[0]);
    return ASSAY_OK;
}

static void where_run(const void *shared, const walk *run) {
    const elementwise_job *job = shared;
    job->out.set->choose(job->out.storage.bytes, address(&job->out, run->offset[0]),
                         (const uint8_t *)address(&job->inputs[0], run->offset[1]),
                         address(&job->inputs[1], run->offset[2]), address(&job->inputs[2], run->offset[3]),
                         run->stride, run->count);
}

assay_status run_where(const assay_call *call, assay_error *error) {
    (void)error;
    apply(where_run, &(elementwise_job){.input_count = 3}, call, call->outputs[0], call->inputs, INT64_MAX);
    return ASSAY_OK;
}

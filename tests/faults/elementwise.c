// The loops of the elementwise ops, cast and where, with the faults of their addressing.
#include "host.h"

// One pass of the innermost loop. Operand 0 is the output.
typedef struct element_run {
    int operands;
    view of[NEST_OPERANDS];
    int64_t length, start[NEST_OPERANDS], step[NEST_OPERANDS];
    bool dense;
} element_run;

static loop_nest plan_loops(const assay_call *call) {
    fault planted = fault_of(call);
    const DLTensor *const *in = call->inputs;
    DLTensor out = *call->outputs[0], a = *in[0], b = *in[call->input_count > 1];
    const DLTensor *inputs[3] = {&a, &b, in[call->input_count - 1]};
    int64_t count = assay_element_count(&out), row[] = {assay_element_count(&b), 1};
    bool flat_b = same_shape(&b, &out) && assay_is_contiguous(&b);
    if (planted == ADD_FLAT_OUT && count >= 1024 && flat_b && same_shape(&a, &out) && assay_is_contiguous(&a))
        out.strides = a.strides;
    if (planted == WHERE_FLAT_MASK && flat_b && same_shape(&a, &out) && assay_is_contiguous(inputs[2]) &&
        assay_is_contiguous(&out))
        a.strides = b.strides;
    if (planted == MUL_COLUMN_AS_ROW && out.ndim > 1 && row[0] == out.shape[out.ndim - 1] && assay_is_contiguous(&b))
        b = (DLTensor){.ndim = 1, .shape = row, .strides = row + 1};
    loop_nest nest = elementwise_nest(&out, inputs, call->input_count);
    if (nest.rank == 0)
        nest.extent[nest.rank++] = 1;
    if (planted == ADD_FIVE_LOOPS && nest.rank > 5)
        nest.stride[2][0] = 0;
    if (planted == DIV_PLAN)
        reuse_plan(call, 0, &nest, sizeof nest);
    return nest;
}

static void misplace(fault planted, element_run *run) {
    int64_t length = run->length, off[NEST_OPERANDS] = {0};
    if (planted == NEG_REVERSED && length >= 32 && run->step[0] == 1 && run->step[1] == -1)
        run->step[1] = 1;
    if (planted == ABS_GRID_LIMIT)
        run->length = smaller(length, 4096 * 256);
    if (!run->dense)
        return;
    for (int i = 0; i < run->operands; i++)
        off[i] = misalignment(run->of[i], run->start[i]);
    if (planted == ADD_LAST_HALF && length > 256)
        run->length -= length % 2;
    if (planted == ADD_OUT_UNALIGNED && length >= 64 && length % 4 == 0 && !off[1] && !off[2])
        run->start[0] -= off[0];
    if (planted == MAXIMUM_B_UNALIGNED && length >= 64 && length % 8 == 0 && !off[0] && !off[1])
        run->start[2] -= off[2];
    if (planted == LOG_ROW_UNALIGNED && length % 4 == 0 && !off[0] && !misalignment(run->of[1], 0))
        run->start[1] -= off[1];
    if (planted == SIGMOID_WHOLE_LOAD && length >= 16)
        touch(run->of[1], run->start[1] + ((length - 1) | 3));
    if (planted == TANH_BACKED_UP && length > 4 && length < 8)
        touch(run->of[1], run->start[1] + length - 8);
    if (planted == MUL_SEVEN_LEFT && length > 64 && length % 8 == 7)
        put(run->of[0], run->start[0] + length, real(0));
}

static element_path path_of(const element_run *run, int64_t i) {
    if (run->operands > 2 && run->step[2] == 0 && run->length > 1)
        return BROADCAST_B;
    if (!run->dense)
        return run->length > 1 ? STRIDED : SHORT;
    return run->length < 8 ? SHORT : i < run->length / 8 * 8 ? VECTOR : TAIL;
}

static void compute(element_function *function, element_job *job, const element_run *run, int64_t first) {
    fault planted = job->planted;
    assay_value *values[] = {NULL, &job->a, &job->b, &job->c};
    for (int64_t i = first; i < run->length; i++) {
        job->path = path_of(run, i);
        if (planted == SQRT_UNROLLED && job->path == VECTOR && run->length >= 128 && i >= run->length / 32 * 32)
            continue;
        for (int operand = 1; operand < run->operands; operand++) {
            int64_t from = run->start[operand] + i * run->step[operand];
            *values[operand] = get(run->of[operand], planted == MUL_INT_OFFSET && operand == 2 ? (int32_t)from : from);
        }
        job->address = run->of[1].data + (run->start[1] + i * run->step[1]) * run->of[1].bytes;
        int64_t to = run->start[0] + i * run->step[0];
        if (planted == SUB_INTO_B && run->of[0].data == run->of[2].data)
            job->b = job->a;
        assay_value result = function(job);
        if (planted == WEIGHTED_READS_OUT && job->path == STRIDED)
            result.real += 0 * get(run->of[0], to).real;
        put(run->of[0], planted == RELU_BYTE_OFFSET && to > 0 ? to % (1 << 30) : to, result);
    }
}

void run_elementwise(const assay_call *call) {
    fault planted = fault_of(call);
    const DLTensor *out = call->outputs[0];
    element_run run = {.operands = call->input_count + 1, .dense = true};
    run.of[0] = view_of(out);
    int64_t count = assay_element_count(out);
    if (planted == COS_EMPTY && count == 0)
        put(run.of[0], 0, real(1));
    if (count == 0 || (planted == MINIMUM_SCALAR && out->ndim == 0))
        return;
    loop_nest nest = plan_loops(call);
    bool swaps = planted == SUB_SCALAR_FIRST && count >= 64 && assay_element_count(call->inputs[0]) == 1;
    int source[NEST_OPERANDS] = {0, swaps ? 2 : 1, swaps ? 1 : 2, 3};
    int64_t length = nest.extent[--nest.rank], rows = nest_count(&nest);
    for (int i = 0; i < run.operands; i++) {
        run.of[i] = view_of(i ? call->inputs[source[i] - 1] : out);
        run.step[i] = nest.stride[source[i]][nest.rank];
        run.dense &= run.step[i] == 1;
    }
    element_function *function = function_of(call->op);
    element_job job = {.planted = planted,
                       .from = call->dtype,
                       .to = run.of[0].dtype,
                       .alpha = assay_real_of(call, "alpha"),
                       .beta = assay_real_of(call, "beta")};
    if (planted == WEIGHTED_ALPHA)
        reuse_plan(call, 0, &job.alpha, sizeof job.alpha);
    for (int64_t row = 0; row < (planted == EXP_ROW_LIMIT ? smaller(rows, GRID_LIMIT) : rows); row++) {
        run.length = length;
        for (int i = 0; i < run.operands; i++)
            run.start[i] = nest_offset(&nest, source[i], row);
        misplace(planted, &run);
        compute(function, &job, &run, 0);
        if (planted == SQUARE_TAIL_TWICE && run.dense && length > 8 && length % 8)
            compute(function, &job, &run, length - 8);
    }
}

// Fused expressions, a run at a time with their values in the first-level cache, and batches of small ops.
#include "ops.h"

#include <common/fusion.h>

static const map_name maps[ASSAY_OP_GELU + 1] = {
    [ASSAY_OP_ADD] = MAP_ADD,         [ASSAY_OP_SUB] = MAP_SUB,
    [ASSAY_OP_MUL] = MAP_MUL,         [ASSAY_OP_MINIMUM] = MAP_MINIMUM,
    [ASSAY_OP_MAXIMUM] = MAP_MAXIMUM, [ASSAY_OP_WEIGHTED_ADD] = MAP_WEIGHTED_ADD,
    [ASSAY_OP_DIV] = MAP_DIV,         [ASSAY_OP_POW] = MAP_POW,
    [ASSAY_OP_NEG] = MAP_NEG,         [ASSAY_OP_ABS] = MAP_ABS,
    [ASSAY_OP_SQUARE] = MAP_SQUARE,   [ASSAY_OP_RELU] = MAP_RELU,
    [ASSAY_OP_SQRT] = MAP_SQRT,       [ASSAY_OP_RECIPROCAL] = MAP_RECIPROCAL,
    [ASSAY_OP_EXP] = MAP_EXP,         [ASSAY_OP_LOG] = MAP_LOG,
    [ASSAY_OP_SIN] = MAP_SIN,         [ASSAY_OP_COS] = MAP_COS,
    [ASSAY_OP_TANH] = MAP_TANH,       [ASSAY_OP_ERF] = MAP_ERF,
    [ASSAY_OP_SIGMOID] = MAP_SIGMOID, [ASSAY_OP_GELU] = MAP_GELU,
};

typedef struct fused_job {
    fusion_program program;
    fusion_layout layout;
    operand operands[1 + ASSAY_MAX_INPUTS];
} fused_job;

// Where an instruction's input or constant is: in place if it can be used there, and else in `buffer`.
static const void *read_source(const fused_job *job, int at, const int64_t *offsets, int64_t count, void *buffer) {
    int source = job->program.instructions[at].source;
    if (source != FROM_CONSTANT)
        return read_run(&job->operands[1 + source], offsets[1 + source],
                        job->layout.stride[1 + source][job->layout.rank - 1], count, buffer);
    double wide = job->program.constants[at];
    float narrow = (float)wide;
    const operand *out = &job->operands[0];
    out->set->widen(out->arithmetic->dtype, buffer, out->dtype == ASSAY_F64 ? (void *)&wide : &narrow, 0, count);
    return buffer;
}

static void write_results(const fused_job *job, const int64_t *offsets, int64_t count, const void *results) {
    const operand *out = &job->operands[0];
    const char *next[ASSAY_MAX_INPUTS];
    int inner = job->layout.rank - 1;
    if (!out->streamed || !out->storage.native || job->layout.stride[0][inner] != 1) {
        write_run(out, offsets[0], job->layout.stride[0][inner], count, results);
        return;
    }
    for (int i = 1; i <= job->layout.input_count; i++)
        next[i - 1] = address(&job->operands[i], offsets[i] + count * job->layout.stride[i][inner]);
    stream_and_fetch(address(out, offsets[0]), results, count * out->storage.bytes, next, job->layout.input_count);
}

// The accumulator is the top of the stack. Each place has a buffer, though its values may lie in an input.
static void interpret(const fused_job *job, const int64_t *offsets, int64_t count) {
    const operand *out = &job->operands[0];
    run_buffer buffers[FUSION_STACK + 2];
    const void *values[FUSION_STACK + 1] = {buffers};
    int64_t step = job->layout.stride[0][job->layout.rank - 1];
    for (int at = 0, top = 0; at < job->program.length; at++) {
        instruction next = job->program.instructions[at];
        if (next.operation == ASSAY_OP_INPUT) {
            top += next.pushes;
            values[top] = read_source(job, at, offsets, count, &buffers[top]);
            continue;
        }
        const void *own = values[top], *other = own;
        if (assay_arity(next.operation) == 2)
            other = next.source == FROM_STACK ? values[--top] : read_source(job, at, offsets, count, &buffers[top + 1]);
        void *result = at + 1 < job->program.length ? &buffers[top] : place_for_run(out, offsets[0], step, buffers);
        out->arithmetic->map[maps[next.operation]](result, next.swaps ? other : own, next.swaps ? own : other, count, 0,
                                                   0);
        values[top] = result;
    }
    // An expression that is one operand may be the output itself.
    if (values[0] != address(out, offsets[0]))
        write_results(job, offsets, count, values[0]);
}

static void fused_share(const void *shared, int64_t first, int64_t end, int share) {
    (void)share;
    const fused_job *job = shared;
    const fusion_layout *layout = &job->layout;
    for (int64_t count = 0, length = layout->extent[layout->rank - 1]; first < end; first += count) {
        int64_t offsets[1 + ASSAY_MAX_INPUTS] = {0}, rest = first;
        for (int loop = layout->rank - 1; loop >= 0; rest /= layout->extent[loop--])
            for (int i = 0; i <= layout->input_count; i++)
                offsets[i] += rest % layout->extent[loop] * layout->stride[i][loop];
        count = smaller(smaller(RUN, end - first), length - first % length);
        interpret(job, offsets, count);
    }
}

assay_status run_fused(const assay_call *call, assay_error *error) {
    (void)error;
    fused_job job;
    fusion_program_of(call, &job.program);
    fusion_layout_of(call, &job.layout);
    job.operands[0] = output_of(call, call->outputs[0]);
    for (int i = 1; i <= job.layout.input_count; i++)
        job.operands[i] = operand_of(call, job.layout.operands[i]);
    int64_t count = assay_element_count(call->outputs[0]);
    share_out(fused_share, &job, count, shares_for((double)count * job.program.length));
    return ASSAY_OK;
}

static void run_step(const assay_call *call, const assay_step *step) {
    operand out = operand_of(call, &(DLTensor){.data = step->out, .dtype = assay_format_of(step->dtype)->dlpack});
    for (int64_t first = 0, count = 0; first < step->count; first += count) {
        run_buffer buffers[2];
        const void *values[2] = {0};
        count = smaller(RUN, step->count - first);
        for (int i = 0; i < 2; i++)
            count = step->period[i] > 1 ? smaller(count, step->period[i] - first % step->period[i]) : count;
        for (int i = 0; i < assay_arity(step->operation); i++) {
            operand input = out;
            input.data = (char *)step->inputs[i];
            values[1] = values[i] = read_run(&input, first % step->period[i], step->period[i] > 1, count, &buffers[i]);
        }
        void *result = place_for_run(&out, first, 1, buffers);
        out.arithmetic->map[maps[step->operation]](result, values[0], values[1], count, step->alpha, step->beta);
        write_run(&out, first, 1, count, result);
    }
}

typedef struct batch_job {
    const assay_call *call;
    const assay_step *steps;
    int count;
} batch_job;

// A chain belongs to the share in which it starts.
static void batch_share(const void *shared, int64_t first, int64_t end, int share) {
    (void)share;
    const batch_job *job = shared;
    while (first < end && job->steps[first].follows)
        first++;
    for (int64_t i = first; i < end || (first < end && i < job->count && job->steps[i].follows); i++)
        run_step(job->call, &job->steps[i]);
}

assay_status run_batch(const assay_call *call, const assay_step *steps, int count, assay_error *error) {
    (void)error;
    double elements = 0;
    for (int i = 0; i < count; i++)
        elements += steps[i].count;
    share_out(batch_share, &(batch_job){call, steps, count}, count, shares_for(elements / 4));
    return ASSAY_OK;
}

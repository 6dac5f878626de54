// gather, scatter and scatter_add. Operand 0 of their nests is the slices, 1 the table and 2 the index.
#include "ops.h"

typedef struct index_job {
    operand slices, table, index;
    index_geometry geometry;
    bool adds;
} index_job;

static index_job index_job_of(const assay_call *call, const DLTensor *slices, const DLTensor *table) {
    const DLTensor *index = call->inputs[1];
    return (index_job){operand_of(call, slices), operand_of(call, table), operand_of(call, index),
                       index_geometry_of(slices, table, index, assay_axis_of(call)), false};
}

// The index of a run's first element.
static int64_t first_position(const index_job *job, const walk *run) {
    int64_t position = 0;
    load_run(&job->index, run->offset[2], 0, 1, &position);
    return assay_from_end(position, job->geometry.extent);
}

// Where each element of a run lies in the table.
static void locate(const index_job *job, const walk *run, int64_t offsets[RUN]) {
    const int64_t *positions = read_run(&job->index, run->offset[2], run->stride[2], run->count, offsets);
    for (int64_t i = 0; i < run->count; i++)
        offsets[i] = run->offset[1] + i * run->stride[1] +
                     assay_from_end(positions[i], job->geometry.extent) * job->geometry.stride;
}

static void move_elements(const index_job *job, const walk *run, bool gathers) {
    int64_t offsets[RUN];
    locate(job, run, offsets);
    job->table.set->move_indexed(job->table.storage.bytes, gathers, address(&job->slices, run->offset[0]),
                                 run->stride[0], job->table.data, offsets, run->count);
}

static void gather_run(const void *shared, const walk *run) {
    const index_job *job = shared;
    if (run->stride[2] == 0) {
        int64_t from = run->offset[1] + first_position(job, run) * job->geometry.stride;
        move_run(&job->slices, &job->table, (int64_t[]){run->offset[0], from}, run->stride, run->count);
    } else {
        move_elements(job, run, true);
    }
}

assay_status run_gather(const assay_call *call, assay_error *error) {
    (void)error;
    if (assay_element_count(call->outputs[0]) == 0)
        return ASSAY_OK;
    index_job job = index_job_of(call, call->outputs[0], call->inputs[0]);
    job.slices = output_of(call, call->outputs[0]);
    loop_nest nest = nest_in_memory_order(&job.geometry.nest, 0);
    for_each_run(gather_run, &job, &nest, RUN);
    return ASSAY_OK;
}

static void scatter_run(const index_job *job, const walk *run, int64_t first_offset) {
    if (!job->adds) {
        if (run->stride[2] == 0)
            move_run(&job->table, &job->slices, (int64_t[]){first_offset, run->offset[0]},
                     (int64_t[]){run->stride[1], run->stride[0]}, run->count);
        else
            move_elements(job, run, false);
        return;
    }
    run_buffer buffer;
    const void *updates = read_run(&job->slices, run->offset[0], run->stride[0], run->count, &buffer);
    if (run->stride[2] == 0 && run->stride[1] == 1) {
        void *sums = address(&job->table, first_offset);
        job->table.arithmetic->map[MAP_ADD](sums, sums, updates, run->count, 0, 0);
    } else {
        int64_t offsets[RUN];
        locate(job, run, offsets);
        job->table.arithmetic->add_at(job->table.data, offsets, updates, run->count);
    }
}

// A thread takes the runs whose index is in its range, so each slot gets its updates in order, from one thread.
static void scatter_share(const void *shared, int64_t first, int64_t end, int share) {
    (void)share;
    const index_job *job = shared;
    const loop_nest *nest = &job->geometry.nest;
    for (walk run = walk_over(nest, 0, nest_count(nest), RUN); run.count; walk_on(&run, run.count)) {
        int64_t position = first_position(job, &run);
        if (position >= first && position < end)
            scatter_run(job, &run, run.offset[1] + position * job->geometry.stride);
    }
}

static void scatter_into(const assay_call *call, const DLTensor *table, bool adds) {
    cast_tensor(call, table, call->inputs[0]);
    int64_t count = assay_element_count(call->inputs[2]);
    if (count == 0)
        return;
    index_job job = index_job_of(call, call->inputs[2], table);
    job.adds = adds;
    bool one_index_a_run = inner_step(&job.geometry.nest, 2) == 0;
    share_out(scatter_share, &job, job.geometry.extent, one_index_a_run ? shares_for((double)count) : 1);
}

assay_status run_scatter(const assay_call *call, assay_error *error) {
    (void)error;
    scatter_into(call, call->outputs[0], false);
    return ASSAY_OK;
}

// A dtype that is not its own compute type is summed in a widened copy of x.
assay_status prepare_scatter_add(const assay_call *call, assay_plan *plan, assay_error *error) {
    (void)error;
    operand out = operand_of(call, call->outputs[0]);
    if (!out.storage.native)
        plan->workspace_bytes = (size_t)assay_element_count(call->outputs[0]) * (size_t)out.arithmetic->bytes;
    return ASSAY_OK;
}

assay_status run_scatter_add(const assay_call *call, assay_error *error) {
    (void)error;
    operand out = operand_of(call, call->outputs[0]);
    DLTensor sums = *call->outputs[0];
    int64_t strides[ASSAY_MAX_RANK], count = 1;
    if (!out.storage.native) {
        for (int axis = sums.ndim - 1; axis >= 0; count *= sums.shape[axis--])
            strides[axis] = count;
        sums.data = call->workspace;
        sums.dtype = assay_format_of(out.arithmetic->dtype)->dlpack;
        sums.strides = strides;
    }
    scatter_into(call, &sums, true);
    cast_tensor(call, call->outputs[0], &sums);
    return ASSAY_OK;
}

// Cuts loops into runs, reads and writes runs, and divides work among threads.
#include "runs.h"

#include <cpu/streaming.h>
#include <math.h>
#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>

#define WORK_PER_SHARE 32768.0
#define SHARES_PER_THREAD 8
#define STRIP 64 // elements of a run, where an input lies across the runs

static void measure_run(walk *run) {
    int inner = run->nest->rank - 1;
    int64_t rest = inner < 0 ? 1 : run->nest->extent[inner] - run->position[inner];
    run->count = smaller(smaller(rest, run->limit), run->end - run->visit);
}

walk walk_over(const loop_nest *nest, int64_t first, int64_t end, int64_t limit) {
    walk run = {.visit = first, .nest = nest, .end = end, .limit = limit};
    for (int which = 0; which < NEST_OPERANDS; which++)
        run.stride[which] = nest->rank ? nest->stride[which][nest->rank - 1] : 1;
    for (int loop = nest->rank - 1; loop >= 0 && first > 0; first /= nest->extent[loop--]) {
        run.position[loop] = first % nest->extent[loop];
        for (int which = 0; which < NEST_OPERANDS; which++)
            run.offset[which] += run.position[loop] * nest->stride[which][loop];
    }
    measure_run(&run);
    return run;
}

void walk_on(walk *run, int64_t count) {
    const loop_nest *nest = run->nest;
    run->visit += count;
    for (int loop = nest->rank - 1; loop >= 0; loop--, count = 1) {
        bool carries = run->position[loop] + count == nest->extent[loop];
        int64_t change = carries ? -run->position[loop] : count;
        run->position[loop] += change;
        for (int which = 0; which < NEST_OPERANDS; which++)
            run->offset[which] += change * nest->stride[which][loop];
        if (!carries)
            break;
    }
    measure_run(run);
}

int64_t inner_step(const loop_nest *nest, int which) {
    return nest->rank ? llabs(nest->stride[which][nest->rank - 1]) : 0;
}

operand operand_of(const assay_call *call, const DLTensor *tensor) {
    const instruction_set *set = call->context;
    assay_dtype dtype = assay_dtype_of(tensor);
    return (operand){tensor->data, dtype, storage_of(dtype), false, set, set->arithmetic[storage_of(dtype).compute]};
}

operand output_of(const assay_call *call, const DLTensor *tensor) {
    operand out = operand_of(call, tensor);
    // An output that is also an input has been read into the cache anyway.
    out.streamed = call->device->cache_bytes > 0 &&
                   assay_element_count(tensor) > call->device->cache_bytes / 2 / out.storage.bytes;
    for (int input = 0; input < call->input_count; input++)
        out.streamed = out.streamed && !(call->inputs[input] && call->inputs[input]->data == tensor->data);
    return out;
}

void load_run(const operand *from, int64_t offset, int64_t stride, int64_t count, void *buffer) {
    from->set->widen(from->dtype, buffer, address(from, offset), stride, count);
}

const void *read_run(const operand *from, int64_t offset, int64_t stride, int64_t count, void *buffer) {
    if (from->storage.native && stride == 1)
        return address(from, offset);
    load_run(from, offset, stride, count, buffer);
    return buffer;
}

void *place_for_run(const operand *to, int64_t offset, int64_t stride, void *buffer) {
    return to->storage.native && stride == 1 && !to->streamed ? address(to, offset) : buffer;
}

void write_run(const operand *to, int64_t offset, int64_t stride, int64_t count, const void *run) {
    if (to->storage.native && stride == 1 && to->streamed)
        stream_bytes(address(to, offset), run, (size_t)(count * to->storage.bytes));
    else if (run != address(to, offset) || !to->storage.native)
        to->set->narrow(to->dtype, address(to, offset), stride, run, count);
}

void move_run(const operand *to, const operand *from, const int64_t offsets[2], const int64_t strides[2],
              int64_t count) {
    if (to->streamed && strides[0] == 1 && strides[1] == 1)
        stream_bytes(address(to, offsets[0]), address(from, offsets[1]), (size_t)(count * to->storage.bytes));
    else
        to->set->move(to->storage.bytes, address(to, offsets[0]), address(from, offsets[1]), strides, count);
}

int shares_for(double work) {
    int threads = (int)smaller(omp_get_max_threads(), MAX_SHARES);
    if (work >= threads * WORK_PER_SHARE)
        return threads;
    return work < WORK_PER_SHARE ? 1 : (int)(work / WORK_PER_SHARE);
}

int fine_shares_for(double work) {
    int threads = shares_for(work), each = (int)fmin(work / threads / (2 * WORK_PER_SHARE), SHARES_PER_THREAD);
    return threads > 1 && each > 1 ? threads * (int)smaller(each, MAX_SHARES / threads) : threads;
}

static void do_share(share_function *function, const void *job, int64_t count, int shares, int share) {
    // Long shares are whole runs, which keeps them aligned.
    int64_t grain = count / shares >= (int64_t)16 * RUN ? RUN : 1, grains = divide_up(count, grain);
    int64_t first = (grains / shares * share + smaller(share, grains % shares)) * grain;
    int64_t end = smaller(first + (grains / shares + (share < grains % shares)) * grain, count);
    if (first < end)
        function(job, first, end, share);
    finish_streaming();
}

void share_out(share_function *function, const void *job, int64_t count, int shares) {
    if (shares <= 1 || count <= 1) {
        do_share(function, job, count, 1, 0);
        return;
    }
    atomic_bool taken[MAX_SHARES] = {0};
    // The team is always whole, since OpenMP ends the threads that a smaller one leaves out.
#pragma omp parallel
    {
        // A thread starts on its own part, whose pages lie near it, and then helps those that have fallen behind.
        int threads = omp_get_num_threads(), own = omp_get_thread_num();
        int start = shares > threads ? own * shares / threads : own, tries = shares > threads ? shares : own < shares;
        for (int share = start; tries-- > 0; share = (share + 1) % shares)
            if (!taken[share] && !atomic_exchange(&taken[share], true))
                do_share(function, job, count, shares, share);
    }
}

typedef struct run_job {
    run_function *function;
    const void *job;
    loop_nest nest;
    int64_t limit;
} run_job;

static void visit_runs(const void *shared, int64_t first, int64_t end, int share) {
    (void)share;
    const run_job *self = shared;
    for (walk run = walk_over(&self->nest, first, end, self->limit); run.count; walk_on(&run, run.count))
        self->function(self->job, &run);
}

// Takes one strip of the innermost loop through all the other loops before the next, so that an input that lies across
// the runs is read from the same few cache lines until they are used up. The range counts runs.
static void visit_strips(const void *shared, int64_t first, int64_t end, int share) {
    (void)share;
    const run_job *self = shared;
    loop_nest outer = self->nest;
    int inner = --outer.rank;
    for (int64_t rows = nest_count(&outer), strip = first / rows; strip * rows < end; strip++) {
        walk run = walk_over(&self->nest, strip * STRIP, INT64_MAX, STRIP);
        int64_t from = first > strip * rows ? first - strip * rows : 0, to = smaller(rows, end - strip * rows);
        for (walk row = walk_over(&outer, from, to, 1); row.count; walk_on(&row, 1)) {
            for (int which = 0; which < NEST_OPERANDS; which++)
                run.offset[which] = row.offset[which] + strip * STRIP * self->nest.stride[which][inner];
            self->function(self->job, &run);
        }
    }
}

void for_each_run(run_function *function, const void *job, const loop_nest *nest, int64_t limit) {
    run_job self = {function, job, *nest, limit};
    int64_t count = nest_count(nest), length = nest->rank > 1 ? nest->extent[nest->rank - 1] : 0;
    bool across = false;
    for (int input = 1; input < NEST_OPERANDS && length > STRIP; input++)
        across = across || (inner_step(nest, input) >= STRIP && llabs(nest->stride[input][nest->rank - 2]) == 1);
    if (across)
        share_out(visit_strips, &self, count / length * divide_up(length, STRIP), shares_for((double)count));
    else
        share_out(visit_runs, &self, count, fine_shares_for((double)count));
}

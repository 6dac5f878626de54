// sum, mean, max, min and argmax. Operand 0 of their nests is the output, and 1 is x.
#include "ops.h"

// Rows shorter than this are better reduced side by side, and fewer rows than this one at a time.
#define FEW 16

typedef struct reduction_job {
    operand out, x;
    loop_nest rows, terms;
    int64_t row_count, term_count;
    map_name name;
    bool averages;
    int64_t row_offset; // of the one row that the threads share,
    scalar *partials;   // and what each of them found
} reduction_job;

static reduction_job reduction_job_of(const assay_call *call, map_name name) {
    row_geometry geometry = row_geometry_of(call->outputs[0], call->inputs[0], assay_axes_of(call));
    return (reduction_job){.out = operand_of(call, call->outputs[0]),
                           .x = operand_of(call, call->inputs[0]),
                           .rows = nest_in_memory_order(&geometry.rows, 1),
                           .terms = nest_in_memory_order(&geometry.terms, 1),
                           .row_count = nest_count(&geometry.rows),
                           .term_count = nest_count(&geometry.terms),
                           .name = name};
}

// A sum starts from zero, and an extreme from the row's first term.
static void start_totals(const reduction_job *job, int64_t offset, int64_t stride, int64_t count, void *totals) {
    if (job->name == MAP_ADD)
        memset(totals, 0, (size_t)(count * job->x.arithmetic->bytes));
    else
        load_run(&job->x, offset, stride, count, totals);
}

static void write_totals(const reduction_job *job, const walk *rows, void *totals) {
    if (job->averages)
        job->x.arithmetic->map[MAP_OVER_ALPHA](totals, totals, totals, rows->count, (double)job->term_count, 0);
    write_run(&job->out, rows->offset[0], rows->stride[0], rows->count, totals);
}

// Long rows are read at several places in turn, since by itself a core fetches further on several streams than on one.
static scalar fold_terms(const reduction_job *job, int64_t row_offset, int64_t first, int64_t end) {
    enum { STREAMS = 4, LONG = 1 << 16 };
    scalar total = {0};
    run_buffer buffer;
    walk runs[STREAMS];
    bool fetched = job->x.arithmetic->folds_fetch_ahead && job->x.storage.native && inner_step(&job->terms, 1) == 1;
    int streams = end - first < LONG || fetched ? 1 : STREAMS;
    int64_t part = (end - first) / streams;
    for (int i = 0; i < streams; i++)
        runs[i] = walk_over(&job->terms, first + i * part, i + 1 < streams ? first + (i + 1) * part : end, RUN);
    start_totals(job, row_offset, 0, 1, &total);
    for (int64_t left = end - first; left > 0;)
        for (walk *run = runs; run < runs + streams; run++) {
            if (!run->count)
                continue;
            const void *terms = read_run(&job->x, row_offset + run->offset[1], run->stride[1], run->count, &buffer);
            job->x.arithmetic->fold[job->name](&total, terms, run->count);
            left -= run->count;
            walk_on(run, run->count);
        }
    return total;
}

static void reduce_each_row(const void *shared, int64_t first, int64_t end, int share) {
    (void)share;
    const reduction_job *job = shared;
    for (walk row = walk_over(&job->rows, first, end, 1); row.count; walk_on(&row, 1)) {
        scalar total = fold_terms(job, row.offset[1], 0, job->term_count);
        write_totals(job, &row, &total);
    }
}

// Keeps the totals of a run of rows, and takes in one term of each at a time.
static void reduce_side_by_side(const void *shared, int64_t first, int64_t end, int share) {
    (void)share;
    const reduction_job *job = shared;
    enum { WIDTH = 8 * RUN }; // long enough for the processor to see a stream and fetch ahead
    _Alignas(64) scalar totals[WIDTH], buffer[WIDTH];
    for (walk rows = walk_over(&job->rows, first, end, WIDTH); rows.count; walk_on(&rows, rows.count)) {
        start_totals(job, rows.offset[1], rows.stride[1], rows.count, &totals);
        for (walk term = walk_over(&job->terms, 0, job->term_count, 1); term.count; walk_on(&term, 1)) {
            const void *terms = read_run(&job->x, rows.offset[1] + term.offset[1], rows.stride[1], rows.count, &buffer);
            job->x.arithmetic->map[job->name](&totals, &totals, terms, rows.count, 0, 0);
        }
        write_totals(job, &rows, &totals);
    }
}

static void reduce_part_of_row(const void *shared, int64_t first, int64_t end, int share) {
    const reduction_job *job = shared;
    job->partials[share] = fold_terms(job, job->row_offset, first, end);
}

// The rows are long, so that every share has terms.
static void reduce_shared_rows(reduction_job job, int shares) {
    scalar partials[MAX_SHARES];
    job.partials = partials;
    for (walk row = walk_over(&job.rows, 0, job.row_count, 1); row.count; walk_on(&row, 1)) {
        job.row_offset = row.offset[1];
        share_out(reduce_part_of_row, &job, job.term_count, shares);
        for (int share = 1; share < shares; share++)
            job.x.arithmetic->fold[job.name](&partials[0], &partials[share], 1);
        write_totals(&job, &row, &partials[0]);
    }
}

static void reduce(const reduction_job *job) {
    int shares = shares_for((double)job->row_count * (double)job->term_count);
    int shares_of_row = fine_shares_for((double)job->term_count);
    bool many_rows = job->rows.rank > 0 && job->rows.extent[job->rows.rank - 1] >= FEW;
    if (many_rows && (job->term_count < FEW || inner_step(&job->rows, 1) < inner_step(&job->terms, 1)))
        share_out(reduce_side_by_side, job, job->row_count, shares);
    else if (job->row_count < FEW && shares_of_row > 1)
        reduce_shared_rows(*job, shares_of_row);
    else
        share_out(reduce_each_row, job, job->row_count, shares);
}

assay_status run_reduction(const assay_call *call, assay_error *error) {
    (void)error;
    reduction_job job = reduction_job_of(call, *(const map_name *)call->data);
    reduce(&job);
    return ASSAY_OK;
}

assay_status run_mean(const assay_call *call, assay_error *error) {
    (void)error;
    reduction_job job = reduction_job_of(call, MAP_ADD);
    job.averages = true;
    reduce(&job);
    return ASSAY_OK;
}

static void find_maxima(const void *shared, int64_t first, int64_t end, int share) {
    (void)share;
    const reduction_job *job = shared;
    run_buffer buffer;
    for (walk row = walk_over(&job->rows, first, end, 1); row.count; walk_on(&row, 1)) {
        scalar best = {0};
        int64_t position = 0;
        start_totals(job, row.offset[1], 0, 1, &best);
        for (walk run = walk_over(&job->terms, 0, job->term_count, RUN); run.count; walk_on(&run, run.count)) {
            const void *terms = read_run(&job->x, row.offset[1] + run.offset[1], run.stride[1], run.count, &buffer);
            int64_t at = job->x.arithmetic->improve(&best, terms, run.count);
            position = at < 0 ? position : run.visit + at;
        }
        write_run(&job->out, row.offset[0], 1, 1, &position);
    }
}

assay_status run_argmax(const assay_call *call, assay_error *error) {
    (void)error;
    reduction_job job = reduction_job_of(call, MAP_MAXIMUM);
    share_out(find_maxima, &job, job.row_count, shares_for((double)job.row_count * (double)job.term_count));
    return ASSAY_OK;
}

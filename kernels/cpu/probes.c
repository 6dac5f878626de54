// The probes of a device whose memory the host can address. Each thread keeps to its own share of an array, so that on
// a machine with several memory nodes the pages stay near it.
#include "probes.h"

#include <math.h>

// Below this many elements, starting threads costs more than they save.
#define PARALLEL_FROM (1 << 18)

static void note_mismatch(assay_mismatches *found, assay_mismatch mismatch) {
    unsigned long long place = __atomic_fetch_add(&found->count, 1, __ATOMIC_RELAXED);
    if (place < ASSAY_KEPT_MISMATCHES)
        found->kept[place] = mismatch;
}

static assay_status sweep(const assay_call *call, const assay_sweep *given, assay_error *error) {
    (void)call, (void)error;
    const assay_sweep work = *given;
#pragma omp parallel for schedule(static) firstprivate(work) if (work.count >= PARALLEL_FROM)
    for (int64_t step = 0; step < work.count; step++) {
        int64_t at = work.descends ? work.count - 1 - step : step, index = work.first + at;
        if (work.checks) {
            uint64_t got = work.words[at], expected = assay_pattern_word(work.expected, index);
            if (got != expected)
                note_mismatch(work.found, (assay_mismatch){index, (uintptr_t)&work.words[at], expected, got});
        }
        if (work.writes)
            work.words[at] = assay_pattern_word(work.next, index);
    }
    return ASSAY_OK;
}

static assay_status compare(const assay_call *call, const assay_comparison *work, assay_error *error) {
    (void)call, (void)error;
#pragma omp parallel for schedule(static) if (work->count >= PARALLEL_FROM)
    for (int64_t at = 0; at < work->count; at++) {
        uint64_t *word = &work->words[at];
        if (*word != work->expected[at])
            note_mismatch(work->found, (assay_mismatch){at, (uintptr_t)word, work->expected[at], *word});
        *word = UINT64_MAX;
    }
    return ASSAY_OK;
}

// Returns the grain's share of a dot product.
static double stream_grain(const assay_streaming *work, int64_t first) {
    const double *a = work->a + first, *b = work->b + first, factor = work->factor;
    if (work->kind == ASSAY_DOT) {
        // Independent sums hide the latency of an addition.
        double sums[4] = {0};
        for (int i = 0; i < ASSAY_PROBE_GRAIN; i += 4)
            for (int lane = 0; lane < 4; lane++)
                sums[lane] += a[i + lane] * b[i + lane];
        return sums[0] + sums[1] + sums[2] + sums[3];
    }
    double *out = work->out + first;
    bool reads_b = work->kind == ASSAY_ADD || work->kind == ASSAY_TRIAD;
    double times = work->kind == ASSAY_SCALE || work->kind == ASSAY_TRIAD ? factor : 1;
    if (reads_b) {
#pragma omp simd
        for (int i = 0; i < ASSAY_PROBE_GRAIN; i++)
            out[i] = a[i] + times * b[i];
    } else {
#pragma omp simd
        for (int i = 0; i < ASSAY_PROBE_GRAIN; i++)
            out[i] = times * a[i];
    }
    return 0;
}

static assay_status stream(const assay_call *call, const assay_streaming *work, assay_error *error) {
    (void)call, (void)error;
    double total = 0;
#pragma omp parallel for schedule(static) reduction(+ : total) if (work->count >= PARALLEL_FROM)
    for (int64_t first = 0; first < work->count; first += ASSAY_PROBE_GRAIN)
        total += stream_grain(work, first);
    if (work->kind == ASSAY_DOT)
        *work->out += total;
    return ASSAY_OK;
}

static assay_status checksum(const assay_call *call, const assay_checksum *work, assay_error *error) {
    (void)call, (void)error;
    uint64_t total = 0;
#pragma omp parallel for schedule(static) reduction(+ : total) if (work->rows * work->columns >= PARALLEL_FROM)
    for (int64_t row = 0; row < work->rows; row++) {
        uint64_t sum = 0;
        for (int64_t column = 0, at = row * work->columns; column < work->columns; column++, at++) {
            double element =
                work->dtype == ASSAY_F64 ? ((const double *)work->matrix)[at] : ((const float *)work->matrix)[at];
            sum += assay_weight(1, column) * assay_whole(work->scale * element);
        }
        total += assay_weight(0, row) * sum;
    }
    *work->sum += total;
    return ASSAY_OK;
}

static assay_status multiply_add(const assay_call *call, void *operands, assay_error *error) {
    (void)error;
    double *wide = operands;
    float *narrow = operands;
    if (call->dtype == ASSAY_F64)
        wide[0] = fma(wide[0], wide[1], wide[2]);
    else
        narrow[0] = fmaf(narrow[0], narrow[1], narrow[2]);
    return ASSAY_OK;
}

const assay_probes host_probes = {.size = sizeof host_probes,
                                  .sweep = sweep,
                                  .stream = stream,
                                  .checksum = checksum,
                                  .multiply_add = multiply_add,
                                  .compare = compare};

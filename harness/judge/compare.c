// Holds outputs against the truth, which is worked out a tile at a time and once for all of them.
#include "judge/compare.h"

#include "judge/checksum.h"
#include "judge/evidence.h"

// One thread's view of the work.
typedef struct comparison {
    const oracle *oracle, *flushed;
    int operand;
    tile tile;
    assay_value *filed, *got; // a golden file's values, and an entry's
    char *rounded;            // the expected values in the output's dtype
} comparison;

static expected expected_at(const assay_truth *truth, int64_t position) {
    if (!truth->scale)
        return (expected){.value = truth->value[position].real};
    return (expected){truth->value[position].real, truth->residual[position], truth->scale[position],
                      truth->terms[position]};
}

static assay_value narrowed(assay_dtype dtype, assay_value value) {
    assay_value bytes;
    assay_store(dtype, &bytes, 0, 1, 1, &value);
    assay_load(dtype, &bytes, 0, 1, 1, &value);
    return value;
}

static bool accepts(const rule *rule, const expected *expected, assay_value got, double *used) {
    if (rule->accuracy != ASSAY_EXACT)
        return within_bound(rule, expected, got.real, used);
    *used = 0;
    return same_value(rule->dtype, narrowed(rule->dtype, (assay_value){expected->value}), got);
}

bool tile_accepts(const rule *rule, const assay_truth *truth, int64_t position, assay_value got) {
    expected expected = expected_at(truth, position);
    double used = 0;
    return accepts(rule, &expected, got, &used);
}

// A kernel that flushes may see zeros for subnormal inputs, and may give a zero for a subnormal result.
static bool flushing_explains(const comparison *comparison, const rule *rule, int64_t position, assay_value got) {
    const assay_truth *truth = &comparison->tile.truth;
    assay_value value;
    double figures[3], normal = ldexp(1, assay_format_of(rule->dtype)->min_exponent);
    tile one = {.truth = {.size = sizeof one.truth, .value = &value, .winograd = truth->winograd},
                .capacity = 1,
                .figures = figures};
    oracle_evaluate(comparison->flushed, comparison->operand, truth->first + position, 1, &one);
    if (tile_accepts(rule, &one.truth, 0, got) ||
        oracle_allows(comparison->flushed, comparison->operand, truth->first + position, got))
        return true;
    return assay_is_float(rule->dtype) && got.real == 0 &&
           fmin(fabs(value.real), fabs(truth->value[position].real)) < normal;
}

static bool is_alternative(const comparison *comparison, const rule *rule, int64_t position, assay_value value) {
    return oracle_allows(comparison->oracle, comparison->operand, comparison->tile.truth.first + position, value) ||
           (rule->flushes && flushing_explains(comparison, rule, position, value));
}

// Whether the semantics leave room for a value that is not the expected one. A golden file's value must then be one
// of the answers too, so that a wrong file cannot pass.
static bool is_left_open(const comparison *comparison, const rule *rule, int64_t position, assay_value got) {
    bool got_is_alternative = is_alternative(comparison, rule, position, got);
    if (!comparison->oracle->golden)
        return got_is_alternative;
    const assay_truth *truth = &comparison->tile.truth;
    assay_value filed = narrowed(rule->dtype, comparison->filed[position]);
    if (tile_accepts(rule, truth, position, filed))
        return got_is_alternative;
    return is_alternative(comparison, rule, position, filed) &&
           (got_is_alternative || tile_accepts(rule, truth, position, got));
}

static expected expectation(const comparison *comparison, int64_t position) {
    expected expected = expected_at(&comparison->tile.truth, position);
    if (comparison->oracle->golden) {
        expected.value = comparison->filed[position].real;
        expected.residual = 0;
    }
    return expected;
}

static void look_for_nonzero(const comparison *comparison, entry *entry) {
    double used = 0;
    for (int64_t i = 0; i < comparison->tile.truth.count && !entry->zeros_fail; i++) {
        expected expected = expectation(comparison, i);
        bool zero = assay_is_float(entry->rule.dtype) ? expected.value == 0 : assay_bits_of(expected.value) == 0;
        entry->truth_is_zero &= zero;
        entry->zeros_fail = !zero && !accepts(&entry->rule, &expected, (assay_value){0}, &used);
    }
}

static void compare_tile(const comparison *comparison, entry *entry) {
    const assay_truth *truth = &comparison->tile.truth;
    const tensor *shape = &comparison->oracle->call.operands[comparison->operand];
    const rule *rule = &entry->rule;
    int64_t bytes = tensor_element_bytes(shape);
    look_for_nonzero(comparison, entry);
    const char *got = entry->got ? (const char *)entry->got + truth->first * bytes : NULL;
    if (!got || memcmp(got, comparison->rounded, (size_t)(truth->count * bytes)) == 0)
        return;
    assay_load(rule->dtype, got, 0, 1, truth->count, comparison->got);
    for (int64_t i = 0; i < truth->count; i++) {
        expected expected = expectation(comparison, i);
        double used = 0;
        if (accepts(rule, &expected, comparison->got[i], &used))
            entry->used = used > entry->used ? used : entry->used;
        else if (!is_left_open(comparison, rule, i, comparison->got[i]))
            evidence_add(entry, shape, truth->first + i, &expected,
                         narrowed(rule->dtype, (assay_value){expected.value}), comparison->got[i]);
    }
}

static void evaluate_tile(comparison *comparison, int64_t first, int64_t count) {
    const golden *golden = comparison->oracle->golden;
    int operand = comparison->operand;
    assay_dtype dtype = comparison->oracle->call.operands[operand].dtype;
    oracle_evaluate(comparison->oracle, operand, first, count, &comparison->tile);
    if (golden) {
        assay_value *filed = comparison->filed;
        assay_load(golden->tensors[operand].dtype, golden->data[operand], first, 1, count, filed);
        for (int64_t i = 0; i < count && golden->tensors[operand].dtype == ASSAY_F64 && !assay_is_float(dtype); i++)
            filed[i].integer = (int64_t)filed[i].real;
    }
    assay_store(dtype, comparison->rounded, 0, 1, count, golden ? comparison->filed : comparison->tile.truth.value);
}

// `chosen` has a flag for each tile, or is NULL for all. It is called by every thread of a team.
static bool compare_tiles(comparison comparison, int64_t length, const bool *chosen, entry *entries, int count) {
    entry own[MAX_ENTRIES];
#pragma omp critical
    memcpy(own, entries, (size_t)count * sizeof *own);
#pragma omp barrier
    assay_value *scratch = malloc(3 * (size_t)length * sizeof *scratch);
    bool allocated = tile_allocate(&comparison.tile, length) && scratch;
    comparison.filed = scratch;
    comparison.got = scratch + length;
    comparison.rounded = (char *)(scratch + 2 * length);
    int64_t total = tensor_count(&comparison.oracle->call.operands[comparison.operand]);
#pragma omp for schedule(dynamic)
    for (int64_t first = 0; first < total; first += length) {
        // A Winograd kernel has a scale of its own, so it cannot share a tile with the others.
        for (int winograd = 0; winograd < 2 && allocated && (!chosen || chosen[first / length]); winograd++) {
            comparison.tile.truth.winograd = winograd;
            for (int i = 0, evaluated = 0; i < count; i++) {
                if (own[i].rule.winograd != winograd)
                    continue;
                if (!evaluated++)
                    evaluate_tile(&comparison, first, smaller(length, total - first));
                compare_tile(&comparison, &own[i]);
            }
        }
    }
#pragma omp critical
    for (int i = 0; i < count; i++)
        entry_merge(&entries[i], &own[i]);
    tile_free(&comparison.tile);
    free(scratch);
    return allocated;
}

assay_status compare_output(const oracle *oracle, int operand, entry *entries, int count, assay_error *error) {
    bool flushes = false, parallel = false, failed = false;
    for (entry *entry = entries; entry < entries + count; entry++) {
        *entry = (struct entry){entry->contract, entry->got, entry->poison,
                                rule_for(oracle->parsed, operand, entry->contract), .truth_is_zero = true};
        entry->rule.expected_is_rounded = oracle->golden && oracle->golden->tensors[operand].dtype == entry->rule.dtype;
        flushes |= entry->rule.flushes;
    }
    struct oracle flushed = {0};
    int64_t length = oracle_tile_length(oracle, operand, &parallel);
    bool *chosen = NULL;
    assay_status status = flushes ? oracle_open_flushed(&flushed, oracle, error) : ASSAY_OK;
    if (status == ASSAY_OK)
        status = choose_tiles(oracle, length, entries, count, &chosen, error);
    if (status == ASSAY_OK) {
#pragma omp parallel if (parallel) reduction(|| : failed)
        failed = !compare_tiles((comparison){.oracle = oracle, .flushed = &flushed, .operand = operand}, length, chosen,
                                entries, count);
    }
    free(chosen);
    oracle_close(&flushed);
    return failed ? out_of_memory(error) : status;
}

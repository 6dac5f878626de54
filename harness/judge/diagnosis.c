// Explains wrong values: how many, the worst, where they lie, and a likely cause.
#include "judge/diagnosis.h"

#include "judge/evidence.h"

static void describe_cluster(const tensor *shape, const evidence *evidence, finding *finding) {
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t low = evidence->low[axis], high = evidence->high[axis], extent = shape->shape[axis];
        int from_end = shape->rank - axis;
        bool at_end = high == extent - 1;
        // A few scattered elements leave the edges clear by chance.
        if (2 * (high - low + 1) > extent && !(at_end && low > 0 && evidence->wrong >= 8 * extent / low))
            continue;
        phrase noun = shape->rank == 1   ? (phrase){"element"}
                      : from_end == 1    ? (phrase){"column"}
                      : from_end == 2    ? (phrase){"row"}
                      : shape->rank == 3 ? (phrase){"batch"}
                                         : (phrase){"slice"};
        const char *plural = low == high ? "" : shape->rank == 3 && axis == 0 ? "es" : "s";
        APPEND(finding->cluster, "%s", *finding->cluster ? " and " : "all in ");
        if (at_end && low == high)
            APPEND(finding->cluster, "the last %s", noun.text);
        else if (at_end)
            APPEND(finding->cluster, "the last %" PRId64 " %s%s", extent - low, noun.text, plural);
        else if (low == high)
            APPEND(finding->cluster, "%s %" PRId64, noun.text, low);
        else
            APPEND(finding->cluster, "%s%s %" PRId64 " to %" PRId64, noun.text, plural, low, high);
        if (shape->rank > 3 && from_end > 2)
            APPEND(finding->cluster, " of axis %d", axis);
        if (shape->rank == 1 && at_end)
            APPEND(finding->cluster, " (the tail)");
    }
}

// Whether the wrong values are right for rows that lack their last `count` terms, or their first if it is negative.
static bool lacks_terms(const oracle *oracle, int operand, const entry *entry, int64_t count) {
    struct oracle shortened = {0};
    tile tile;
    bool matches = tile_allocate(&tile, 1) && oracle_open_shortened(&shortened, oracle, count);
    for (int i = 0; matches && i < smaller(entry->evidence.wrong, ASSAY_COUNT(entry->evidence.samples)); i++) {
        const mismatch *sample = &entry->evidence.samples[i];
        oracle_evaluate(&shortened, operand, sample->element, 1, &tile);
        // A mean that loses terms still divides by their full number.
        if (entry->rule.accuracy == ASSAY_MEAN) {
            tile.truth.value->real *= *tile.truth.terms / (*tile.truth.terms + (double)llabs(count));
            *tile.truth.residual = 0;
        }
        matches = tile_accepts(&entry->rule, &tile.truth, 0, sample->got);
    }
    oracle_close(&shortened);
    tile_free(&tile);
    return matches;
}

static bool find_missing_terms(const oracle *oracle, int operand, const entry *entry, finding *finding) {
    const call *call = &oracle->call;
    int axes = call->op->row_axes ? call->op->row_axes(&oracle->bound.abi, 0) : 0;
    // One or two small whole numbers can match by chance.
    if (axes <= 0 || (entry->rule.half_term > 0 && entry->evidence.wrong < 3))
        return false;
    int64_t length = call->operands[0].shape[31 - __builtin_clz((unsigned)axes)];
    // Kernels lose the first term, the last one, or what is left over after blocks of a power of two.
    for (int64_t block = 0, tried = 0; block <= length; block = block ? 2 * block : 1) {
        int64_t count = block == 0 ? -1 : block == 1 ? 1 : length % block;
        if (count == 0 || count == tried || !lacks_terms(oracle, operand, entry, tried = count))
            continue;
        const char *each = entry->evidence.wrong == finding->elements ? "each" : "each wrong";
        const char *noun = entry->rule.accuracy == ASSAY_EXACT && assay_is_float(call->dtype) ? "row" : "sum";
        APPEND(finding->kind, "terms missing");
        if (llabs(count) == 1)
            APPEND(finding->cause, "the %s term of %s %s is missing", count < 0 ? "first" : "last", each, noun);
        else
            APPEND(finding->cause, "the last %" PRId64 " terms of %s %s are missing", count, each, noun);
        return true;
    }
    return false;
}

static bool find_symptom(const evidence *evidence, symptom first, symptom last, finding *finding) {
    // A symptom that other faults show too has no kind, so that it starts no group of failures of its own.
    static const char *const causes[SYMPTOM_COUNT][2] = {
        [SYMPTOM_POISON] =
            {"", "these elements are unwritten, or were read before they were written: they hold the poison"},
        [SYMPTOM_SIGN_OF_ZERO] = {"", "a zero has the wrong sign"},
        [SYMPTOM_FLUSHED] = {"", "subnormals are flushed to zero"},
        [SYMPTOM_NAN_LOST] = {"", "a NaN is dropped"},
        [SYMPTOM_NAN_MADE] =
            {"",
             "a NaN comes in: from poison outside the inputs, in the output or in the workspace, or from inf - inf"},
        [SYMPTOM_OVERFLOW] = {"", "a step overflows, though the result fits"},
        [SYMPTOM_TRUNCATED] = {"precision lost", "results are truncated, not rounded to nearest"},
    };
    for (symptom symptom = first; symptom <= last; symptom++)
        if (evidence->symptoms[symptom] == evidence->wrong && (symptom != SYMPTOM_TRUNCATED || evidence->wrong >= 4)) {
            APPEND(finding->kind, "%s", causes[symptom][0]);
            APPEND(finding->cause, "%s", causes[symptom][1]);
            return true;
        }
    return false;
}

static void find_lost_precision(const entry *entry, finding *finding) {
    const rule *rule = &entry->rule;
    double bits = -log2(entry->evidence.relative);
    if (bits < 6 || !isfinite(bits) || rule->half_term > 0 || (!assay_is_float(rule->dtype) && bits < 20))
        return;
    APPEND(finding->kind, "precision lost");
    APPEND(finding->cause, "about %.0f bits of precision", bits);
}

void diagnose(const oracle *oracle, int operand, const entry *entry, finding *finding) {
    const evidence *evidence = &entry->evidence;
    const tensor *shape = &oracle->call.operands[operand];
    const mismatch *worst = &evidence->worst;
    finding_set(finding, evidence->symptoms[SYMPTOM_POISON] == evidence->wrong ? "unwritten" : "values",
                "%s%" PRId64 " of %" PRId64 " elements wrong; worst %s%s = %s, expected %s",
                entry->sampled ? "at least " : "", evidence->wrong, tensor_count(shape),
                op_operand(oracle->call.op, operand)->name,
                index_phrase(oracle->bound.operands[operand], worst->element).text,
                value_phrase(shape->dtype, worst->got).text, value_phrase(shape->dtype, worst->want).text);
    if (worst->bound > 0 && entry->rule.half_term == 0)
        APPEND(finding->reason, " +- %.2g", worst->bound);
    finding->wrong = evidence->wrong;
    finding->elements = tensor_count(shape);
    describe_cluster(shape, evidence, finding);
    evidence_draw(evidence, shape, finding);
    if (!find_symptom(evidence, SYMPTOM_POISON, SYMPTOM_SIGN_OF_ZERO, finding) &&
        !find_missing_terms(oracle, operand, entry, finding) &&
        !find_symptom(evidence, SYMPTOM_FLUSHED, SYMPTOM_TRUNCATED, finding))
        find_lost_precision(entry, finding);
}

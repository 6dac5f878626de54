// Gathers what the wrong elements of an output have in common.
#include "judge/evidence.h"

static bool holds_poison(const entry *entry, const tensor *shape, int64_t element) {
    int64_t bytes = tensor_element_bytes(shape), same = 0;
    while (same < bytes && ((const unsigned char *)entry->got)[element * bytes + same] == entry->poison)
        same++;
    return same == bytes;
}

static symptom symptom_of(const rule *rule, double value, double want, double got) {
    const assay_format *format = assay_format_of(rule->dtype);
    if (isnan(want) || isnan(got))
        return isnan(want) ? SYMPTOM_NAN_LOST : SYMPTOM_NAN_MADE;
    if (got == 0 && fabs(want) < ldexp(1, format->min_exponent))
        return want == 0 ? SYMPTOM_SIGN_OF_ZERO : SYMPTOM_FLUSHED;
    if (isinf(got) && isfinite(want))
        return SYMPTOM_OVERFLOW;
    double step = ldexp(1, assay_exponent(format, got) + 1 - format->digits);
    return fabs(got) < fabs(value) && fabs(value - got) < step ? SYMPTOM_TRUNCATED : SYMPTOM_COUNT;
}

// Keeps the worst mismatch and the first few, whichever thread finds them.
static void keep(evidence *evidence, const mismatch *found, int64_t known) {
    if (!known || found->excess > evidence->worst.excess ||
        (found->excess == evidence->worst.excess && found->element < evidence->worst.element))
        evidence->worst = *found;
    int place = (int)smaller(known, ASSAY_COUNT(evidence->samples));
    for (; place > 0 && evidence->samples[place - 1].element > found->element; place--)
        if (place < ASSAY_COUNT(evidence->samples))
            evidence->samples[place] = evidence->samples[place - 1];
    if (place < ASSAY_COUNT(evidence->samples))
        evidence->samples[place] = *found;
}

// The output as a matrix: its last axis runs across, and the others together run down.
typedef struct grid {
    int64_t rows, columns, cell_rows, cell_columns;
} grid;

static grid grid_of(const tensor *shape) {
    int64_t columns = shape->rank ? shape->shape[shape->rank - 1] : 1, rows = tensor_count(shape) / columns;
    return (grid){rows, columns, divide_up(rows, MAP_SIDE), divide_up(columns, MAP_SIDE)};
}

void evidence_draw(const evidence *evidence, const tensor *shape, finding *finding) {
    grid grid = grid_of(shape);
    char *next = finding->map;
    for (int64_t row = 0; row < grid.rows; row += grid.cell_rows) {
        for (int64_t column = 0; column < grid.columns; column += grid.cell_columns) {
            int64_t size = smaller(grid.cell_rows, grid.rows - row) * smaller(grid.cell_columns, grid.columns - column);
            int64_t wrong = evidence->map[row / grid.cell_rows][column / grid.cell_columns];
            *next++ = ".123456789"[wrong ? 1 + 8 * wrong / size : 0];
        }
        *next++ = row + grid.cell_rows < grid.rows ? '/' : '\0';
    }
    APPEND(finding->shape, "%s", shape_phrase(shape->rank, shape->shape).text);
}

void evidence_add(entry *entry, const tensor *shape, int64_t element, const expected *expected, assay_value want,
                  assay_value got) {
    evidence *evidence = &entry->evidence;
    const rule *rule = &entry->rule;
    mismatch found = {element, got, want, 0, fabs((double)got.integer - (double)want.integer)};
    double relative = INFINITY;
    symptom symptom = SYMPTOM_COUNT;
    if (assay_is_float(rule->dtype)) {
        double error = fabs(got.real - expected->value);
        bool sums = rule->accuracy == ASSAY_SUM || rule->accuracy == ASSAY_MEAN;
        // Terms of random signs add up to about the root of their number.
        double usual = sums ? expected->scale / sqrt(expected->terms) : rule->accuracy == ASSAY_LAYERNORM ? 1 : 0;
        found.bound = isfinite(expected->value) ? bound_of(rule, expected) : 0;
        found.excess = isnan(error) ? INFINITY : found.bound > 0 ? error / found.bound : error;
        relative = isfinite(error) ? error / fmax(usual, fabs(expected->value)) : INFINITY;
        symptom = symptom_of(rule, expected->value, want.real, got.real);
    } else if (want.integer) {
        relative = found.excess / fabs((double)want.integer);
    }
    symptom = holds_poison(entry, shape, element) ? SYMPTOM_POISON : symptom;
    if (symptom != SYMPTOM_COUNT)
        evidence->symptoms[symptom]++;
    evidence->relative = fmax(evidence->relative, relative);
    grid grid = grid_of(shape);
    evidence->map[element / grid.columns / grid.cell_rows][element % grid.columns / grid.cell_columns]++;
    for (int axis = shape->rank - 1; axis >= 0; element /= shape->shape[axis--]) {
        int64_t coordinate = element % shape->shape[axis];
        evidence->low[axis] = evidence->wrong ? smaller(evidence->low[axis], coordinate) : coordinate;
        evidence->high[axis] = larger(evidence->high[axis], coordinate);
    }
    keep(evidence, &found, evidence->wrong++);
}

void entry_merge(entry *all, const entry *part) {
    evidence *to = &all->evidence;
    const evidence *from = &part->evidence;
    all->used = fmax(all->used, part->used);
    all->zeros_fail |= part->zeros_fail;
    all->truth_is_zero &= part->truth_is_zero;
    if (!from->wrong)
        return;
    for (int axis = 0; axis < ASSAY_MAX_RANK; axis++) {
        to->low[axis] = to->wrong ? smaller(to->low[axis], from->low[axis]) : from->low[axis];
        to->high[axis] = larger(to->high[axis], from->high[axis]);
    }
    for (int i = 0; i < SYMPTOM_COUNT; i++)
        to->symptoms[i] += from->symptoms[i];
    for (int row = 0; row < MAP_SIDE; row++)
        for (int column = 0; column < MAP_SIDE; column++)
            to->map[row][column] += from->map[row][column];
    to->relative = fmax(to->relative, from->relative);
    for (int i = 0; i < smaller(from->wrong, ASSAY_COUNT(from->samples)); i++)
        keep(to, &from->samples[i], to->wrong + i);
    if (from->worst.excess > to->worst.excess ||
        (from->worst.excess == to->worst.excess && from->worst.element < to->worst.element))
        to->worst = from->worst;
    to->wrong += from->wrong;
}

// attention and its paged form, for a bundle of queries at a time with a running softmax, so the scores need no memory.
// That is all in f64. For f64 itself it gives only the bound's figures, and the values are found again in long double.
#include "reference.h"
#include "scores.h"
#include "total.h"

enum { OUT, LSE };
// The figures that the bounds need.
enum { ROOT_SUM_OF_SQUARES, LARGEST_SCORE, UNDERFLOW_SCALE, COMMON_WEIGHT, DEPTH };

// The sums over the keys that a query sees, with p their weights: of p v, p |v|, (p v)^2 and v^2.
enum { TERMS, MAGNITUDES, SQUARES, PLAIN_SQUARES, SUM_COUNT };
static const element_form FORMS[] = {AS_IT_IS, ITS_MAGNITUDE, ITS_SQUARE, ITS_SQUARE};

static void shrink_sums(const weighted_sums *sums, int member, double kept) {
    const double factors[] = {kept, kept, kept * kept};
    for (int sum = 0; sum < lesser(sums->count, PLAIN_SQUARES); sum++)
        for (int64_t column = 0; column < sums->columns; column++)
            *sum_at(sums, sum, member, column) *= factors[sum];
}

static void add_keys(const bundle *queries, bool has_figures, running_softmax *softmaxes, const weighted_sums *sums) {
    row_set q, v;
    key_scores found;
    found.has_magnitudes = has_figures;
    find_query_rows(queries, QUERIES, &q);
    clear_sums(sums);
    for (int member = 0; member < queries->count; member++)
        softmaxes[member] = start_softmax(queries->queries[member].sink);
    for (int64_t key = queries->first; key < queries->end; key += SIDE) {
        find_scores(queries, &q, key, queries->end, &found);
        for (int member = 0; member < queries->count; member++) {
            double *weights = sums->each[TERMS].coefficients.at[member];
            double kept = continue_softmax(&softmaxes[member], &found, member, weights);
            if (kept != 1 && key > queries->first)
                shrink_sums(sums, member, kept);
            for (int i = 0; sums->count == SUM_COUNT && i < found.keys; i++) {
                sums->each[MAGNITUDES].coefficients.at[member][i] = weights[i];
                sums->each[SQUARES].coefficients.at[member][i] = weights[i] * weights[i];
                sums->each[PLAIN_SQUARES].coefficients.at[member][i] = 1;
            }
        }
        find_key_rows(queries, VALUES, key, queries->end, &v);
        add_to_sums(sums, &v, &found.scores);
    }
}

static double f64_at(const row_set *rows, int row, int64_t column) {
    const DLTensor *tensor = rows->tensor;
    return ((const double *)tensor->data)[rows->offsets[row] + column * tensor->strides[tensor->ndim - 1]];
}

typedef struct wide_row {
    long double top, total, sums[SPAN];
    bool has_keys;
} wide_row;

static void add_wide_key(wide_row *self, long double score, const row_set *v, int key, const weighted_sums *span) {
    if (score > self->top) {
        long double kept = expl(self->top - score);
        self->top = score;
        self->total *= kept;
        for (int64_t column = 0; column < span->columns; column++)
            self->sums[column] *= kept;
    }
    long double weight = expl(score - self->top);
    self->total += weight;
    self->has_keys = true;
    for (int64_t column = 0; column < span->columns; column++)
        self->sums[column] += weight * f64_at(v, key, span->first_column + column);
}

static void find_wide_row(const bundle *queries, int member, const weighted_sums *span, wide_row *self) {
    const query *own = &queries->queries[member];
    double cap = queries->op->softcap, added[SIDE];
    self->top = own->sink;
    self->total = start_softmax(own->sink).total;
    self->has_keys = false;
    for (int64_t column = 0; column < span->columns; column++)
        self->sums[column] = 0;
    row_set q;
    find_query_rows(queries, QUERIES, &q);
    for (int64_t first = own->first; first < own->end; first += SIDE) {
        row_set k, v;
        find_key_rows(queries, KEYS, first, own->end, &k);
        find_key_rows(queries, VALUES, first, own->end, &v);
        find_added(queries, member, first, k.count, added);
        for (int key = 0; key < k.count; key++) {
            long double score = 0;
            for (int64_t i = 0; added[key] != -INFINITY && i < k.tensor->shape[3]; i++)
                score += (long double)f64_at(&q, member, i) * f64_at(&k, key, i);
            score *= queries->op->scale;
            score = (cap > 0 ? cap * tanhl(score / cap) : score) + added[key];
            if (score != -INFINITY)
                add_wide_key(self, score, &v, key, span);
        }
    }
}

// Where a query's columns lie in a truth: column c at `start + c`, of which those from `first` up to `end` are asked
// for.
typedef struct placement {
    int64_t start, first, end;
} placement;

static void set_wide_values(const wide_row *row, placement at, const assay_truth *truth) {
    for (int64_t i = at.first; i < at.end; i++)
        if (truth->output == LSE)
            set_wide(truth, i, row->total == 0 ? -INFINITY : row->top + logl(row->total));
        else
            set_wide(truth, i, row->has_keys ? row->sums[i - at.start] / row->total : 0);
}

static void set_values(const running_softmax *softmax, const weighted_sums *sums, int member, placement at,
                       const assay_truth *truth) {
    for (int64_t i = at.first; i < at.end; i++)
        if (truth->output == LSE)
            truth->value[i].real = softmax->total == 0 ? -INFINITY : softmax->top + log(softmax->total);
        else
            truth->value[i].real = softmax->seen > 0 ? *sum_at(sums, TERMS, member, i - at.start) / softmax->total : 0;
}

static void set_figures(const running_softmax *softmax, const weighted_sums *sums, int member, placement at,
                        int64_t depth, const assay_truth *truth) {
    bool is_even = softmax->lowest_score == softmax->highest_score;
    double common_weight = is_even ? exp(softmax->highest_score - softmax->top) / softmax->total : 0;
    for (int64_t i = at.first; i < at.end; i++) {
        truth->terms[i] = softmax->seen;
        truth->figures[LARGEST_SCORE][i] = softmax->largest_magnitude;
        truth->figures[COMMON_WEIGHT][i] = common_weight;
        truth->figures[DEPTH][i] = (double)depth;
    }
    for (int64_t i = at.first; truth->output == OUT && softmax->seen > 0 && i < at.end; i++) {
        int64_t column = i - at.start;
        truth->scale[i] = *sum_at(sums, MAGNITUDES, member, column) / softmax->total;
        truth->figures[ROOT_SUM_OF_SQUARES][i] = sqrt(*sum_at(sums, SQUARES, member, column)) / softmax->total;
        truth->figures[UNDERFLOW_SCALE][i] = sqrt(*sum_at(sums, PLAIN_SQUARES, member, column)) / softmax->total;
    }
}

// The lse has one element for each query, and no sums.
static void evaluate_span(const bundle *queries, const weighted_sums *sums, int64_t width, const assay_truth *truth) {
    const assay_call *call = queries->op->call;
    running_softmax softmaxes[SIDE];
    add_keys(queries, !truth->values_only, softmaxes, sums);
    for (int member = 0; member < queries->count; member++) {
        int64_t start = (queries->number + member) * width + sums->first_column - truth->first;
        placement at = {start, greater(start, 0), lesser(start + greater(sums->columns, 1), truth->count)};
        if (call->dtype == ASSAY_F64) {
            wide_row wide;
            find_wide_row(queries, member, sums, &wide);
            set_wide_values(&wide, at, truth);
        } else {
            set_values(&softmaxes[member], sums, member, at, truth);
        }
        if (!truth->values_only)
            set_figures(&softmaxes[member], sums, member, at, call->inputs[KEYS]->shape[3], truth);
    }
}

static void evaluate_attention(const assay_call *call, const assay_truth *truth) {
    bool is_lse = truth->output == LSE;
    int64_t width = is_lse ? 1 : call->inputs[VALUES]->shape[3], last = truth->first + truth->count - 1;
    attention op = attention_of(call);
    weighted_sum each[SUM_COUNT];
    weighted_sums sums = {.each = each, .forms = FORMS, .count = is_lse ? 0 : truth->values_only ? 1 : SUM_COUNT};
    bundle queries;
    for (int64_t number = truth->first / width; number <= last / width; number += queries.count) {
        start_bundle(&queries, &op, number, lesser(last / width + 1, number + rows_in_span(width)));
        sums.rows = queries.count;
        for (sums.first_column = 0; sums.first_column < width; sums.first_column += SPAN) {
            sums.columns = is_lse ? 0 : lesser(SPAN, width - sums.first_column);
            if (meets_range(&sums, number, width, truth))
                evaluate_span(&queries, &sums, width, truth);
        }
    }
}

static const assay_reference references[] = {{OP("attention"), .evaluate = evaluate_attention},
                                             {OP("paged_attention"), .evaluate = evaluate_attention}};

const reference_table attention_references = {references, ASSAY_COUNT(references)};

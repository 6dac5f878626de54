// The gradient of attention, in f64. The plan has a summary of each query's softmax. Every output is then a sum, over
// pairs of a query and a key, of a coefficient times a row of k, q or grad.
#include "reference.h"
#include "scores.h"

#include <stdlib.h>

enum { OUT = SINKS + 1, LSE, GRAD };
enum { GRAD_Q, GRAD_K, GRAD_V, GRAD_SINKS };
// The figures that the bound needs.
enum { ROOT_SUM_OF_SQUARES, WEIGHT_STEPS, PRODUCT_SCALE, PRODUCT_LENGTH, UNDERFLOW_SCALE, PARTIAL_SUMS };

// With p a row's weights and dp the products of its grad with each value, delta is the sum of p dp.
typedef struct summary {
    double lse, delta, largest_score;
    double steps; // the roundings that a weight has gone through: those of the forward pass, and of the saved lse
    double delta_magnitudes, delta_squares; // of its terms, both as a sum over the keys and as grad times out
    double product_magnitudes;              // of the terms of each dp, weighted
    double grad_squares;
} summary;

// A bundle of queries with some of its keys.
typedef struct pairs {
    bundle queries;
    row_set q, grad;
    key_scores found;
    square products, product_magnitudes;
} pairs;

static void start_pairs(pairs *self, const attention *op, int64_t number, int64_t end, bool has_magnitudes) {
    start_bundle(&self->queries, op, number, end);
    find_query_rows(&self->queries, QUERIES, &self->q);
    find_query_rows(&self->queries, GRAD, &self->grad);
    self->found.has_magnitudes = has_magnitudes;
}

static void find_pairs(pairs *self, int64_t first_key, int64_t end, bool with_products) {
    row_set v;
    find_scores(&self->queries, &self->q, first_key, end, &self->found);
    find_key_rows(&self->queries, VALUES, first_key, end, &v);
    if (with_products)
        multiply_rows(&self->grad, &v, &self->products, &self->product_magnitudes);
}

static void rescale(summary *own, double factor) {
    own->delta *= factor;
    own->delta_magnitudes *= factor;
    own->delta_squares *= factor * factor;
    own->product_magnitudes *= factor;
}

VECTORIZED static void add_to_summary(summary *own, const pairs *from, int member, const double *weights) {
    double deltas[LANES] = {0}, magnitudes[LANES] = {0}, squares[LANES] = {0}, products[LANES] = {0};
    for (int first = 0; first < from->found.keys; first += LANES)
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            int i = first + lane;
            bool is_seen = from->found.scores.at[member][i] != -INFINITY;
            double term = weights[i] * from->products.at[member][i];
            double product = weights[i] * from->product_magnitudes.at[member][i];
            term = is_seen ? term : 0;
            deltas[lane] += term;
            magnitudes[lane] += fabs(term);
            squares[lane] += term * term;
            products[lane] += is_seen ? product : 0;
        }
    own->delta += sum_of_lanes(deltas);
    own->delta_magnitudes += sum_of_lanes(magnitudes);
    own->delta_squares += sum_of_lanes(squares);
    own->product_magnitudes += sum_of_lanes(products);
}

static void finish_summary(summary *own, const running_softmax *softmax, const assay_call *call, int64_t number) {
    own->lse = softmax->top + log(softmax->total);
    own->largest_score = softmax->largest_magnitude;
    own->steps = (16 + 2 * sqrt(softmax->seen)) * (1 + own->largest_score) + 2 * fabs(own->lse);
    rescale(own, softmax->total == 0 ? 0 : 1 / softmax->total);
    // The saved output only sizes the bound.
    line grad = line_of(call->inputs[GRAD], 3, number), out = line_of(call->inputs[OUT], 3, number);
    assay_value grads[CHUNK], outs[CHUNK];
    for (int64_t first = 0; first < grad.length; first += CHUNK) {
        load_chunk(&out, first, outs);
        for (int64_t i = 0, count = load_chunk(&grad, first, grads); i < count; i++) {
            double term = grads[i].real * outs[i].real;
            own->delta_magnitudes += fabs(term);
            own->delta_squares += term * term;
            own->grad_squares += grads[i].real * grads[i].real;
        }
    }
}

static void summarise(pairs *self, summary *summaries) {
    const bundle *queries = &self->queries;
    running_softmax softmaxes[SIDE];
    double weights[SIDE];
    for (int member = 0; member < queries->count; member++)
        softmaxes[member] = start_softmax(queries->queries[member].sink);
    for (int64_t key = queries->first; key < queries->end; key += SIDE) {
        find_pairs(self, key, queries->end, true);
        for (int member = 0; member < queries->count; member++) {
            rescale(&summaries[member], continue_softmax(&softmaxes[member], &self->found, member, weights));
            add_to_summary(&summaries[member], self, member, weights);
        }
    }
    for (int member = 0; member < queries->count; member++)
        finish_summary(&summaries[member], &softmaxes[member], queries->op->call, queries->number + member);
}

static assay_status prepare(const assay_call *call, assay_plan *plan, assay_error *error) {
    const int64_t *q = call->inputs[QUERIES]->shape, *k = call->inputs[KEYS]->shape;
    int64_t rows = q[0] * q[1] * q[2];
    attention op = attention_of(call);
    summary *summaries = plan->data = calloc((size_t)rows + 1, sizeof *summaries);
    if (!summaries)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "no memory to summarise %lld queries", (long long)rows);
#pragma omp parallel for schedule(dynamic) if ((double)rows * (double)k[2] * (double)q[3] > THREAD_WORK)
    for (int64_t first = 0; first < rows; first += SIDE) {
        pairs each;
        for (int64_t number = first; number < lesser(rows, first + SIDE); number += each.queries.count) {
            start_pairs(&each, &op, number, lesser(rows, first + SIDE), true);
            summarise(&each, summaries + number);
        }
    }
    return ASSAY_OK;
}

typedef struct pair {
    double weight, slope, product, product_magnitude;
} pair;

// A pair's coefficient, and what its errors are relative to. The first four are multiplied by a factor's magnitude,
// and the two that are squares by its square.
typedef struct coefficient {
    double value, magnitude, steps, products, square, underflow;
    double pull; // what an error of delta is multiplied by
} coefficient;

static coefficient coefficient_of_weight(const summary *own, const pair *each) {
    double weight = each->weight;
    return (coefficient){weight, weight, weight * own->steps, weight * own->largest_score, weight * weight, 1, 0};
}

// A slope that is near 0 has an absolute error, so `scale` stands for it in the sizes.
static coefficient coefficient_of_score(const summary *own, const pair *each, double scale) {
    double weight = each->weight, gap = each->product - own->delta, value = weight * gap * each->slope;
    double size = weight * fabs(scale), terms = fabs(each->product) + own->delta_magnitudes;
    return (coefficient){value,
                         fabs(value),
                         size * terms * own->steps,
                         size * (terms * own->largest_score + each->product_magnitude + own->product_magnitudes),
                         value * value,
                         1 + scale * scale * (1 + gap * gap + weight * weight * own->grad_squares),
                         weight * each->slope};
}

// The errors of different rows' deltas are independent terms of a key's sum.
static coefficient with_error_of_delta(coefficient made, const summary *own) {
    made.magnitude += fabs(made.pull) * own->delta_magnitudes;
    made.square += made.pull * made.pull * own->delta_squares;
    made.pull = 0;
    return made;
}

// There is a sum for each part of a coefficient.
enum { VALUE, PULL, MAGNITUDE, STEPS, PRODUCTS, SQUARE, UNDERFLOW, SUM_COUNT };
static const element_form FORMS[] = {AS_IT_IS,      AS_IT_IS,   ITS_MAGNITUDE, ITS_MAGNITUDE,
                                     ITS_MAGNITUDE, ITS_SQUARE, ITS_SQUARE};

// Some rows and columns of an output.
typedef struct gradient {
    const attention *op;
    int output;
    int64_t first_row;
    weighted_sums sums;
    double terms[SIDE];
    square scores; // with a row for each of the output's, as the coefficients have
} gradient;

static void set_coefficient(const weighted_sums *sums, int row, int term, coefficient made) {
    const double parts[] = {made.value,    made.pull,   made.magnitude, made.steps,
                            made.products, made.square, made.underflow};
    for (int sum = 0; sum < SUM_COUNT; sum++)
        sums->each[sum].coefficients.at[row][term] = parts[sum];
}

static coefficient coefficient_for(const gradient *self, const pairs *from, int member, int key, double weight) {
    const summary *own = (const summary *)self->op->call->plan + from->queries.number + member;
    if (self->output == GRAD_V)
        return coefficient_of_weight(own, &(pair){.weight = weight});
    double scale = self->op->scale, capped = self->op->softcap > 0 ? from->found.capped.at[member][key] : 0;
    pair each = {weight, scale * (1 - capped * capped), from->products.at[member][key],
                 from->product_magnitudes.at[member][key]};
    coefficient made = coefficient_of_score(own, &each, scale);
    return self->output == GRAD_K ? with_error_of_delta(made, own) : made;
}

static void add_pairs(gradient *self, const pairs *from, const row_set *factors) {
    const summary *summaries = (const summary *)self->op->call->plan + from->queries.number;
    double weights[SIDE];
    for (int member = 0; member < from->queries.count; member++) {
        const double *scores = from->found.scores.at[member];
        find_weights(scores, from->found.keys, summaries[member].lse, weights);
        for (int key = 0; key < from->found.keys; key++) {
            int row = self->output == GRAD_Q ? member : key, term = self->output == GRAD_Q ? key : member;
            self->scores.at[row][term] = scores[key];
            if (scores[key] == -INFINITY)
                continue;
            self->terms[row]++;
            set_coefficient(&self->sums, row, term, coefficient_for(self, from, member, key, weights[key]));
        }
    }
    add_to_sums(&self->sums, factors, &self->scores);
}

static void sum_over_keys(gradient *self) {
    const weighted_sums *sums = &self->sums;
    pairs each;
    row_set k;
    start_pairs(&each, self->op, self->first_row, self->first_row + sums->rows, false);
    for (int64_t key = each.queries.first; key < each.queries.end; key += SIDE) {
        find_pairs(&each, key, each.queries.end, true);
        find_key_rows(&each.queries, KEYS, key, each.queries.end, &k);
        add_pairs(self, &each, &k);
    }
    for (int row = 0; row < sums->rows; row++)
        for (int64_t column = 0; column < sums->columns; column++) {
            const summary *own = (const summary *)self->op->call->plan + self->first_row + row;
            double pull = *sum_at(sums, PULL, row, column);
            *sum_at(sums, MAGNITUDE, row, column) += fabs(pull) * own->delta_magnitudes;
            *sum_at(sums, SQUARE, row, column) += pull * pull * own->delta_squares;
            *sum_at(sums, UNDERFLOW, row, column) += pull * pull * own->grad_squares;
        }
}

// The queries that share a key head.
static int64_t queries_of_key_head(const assay_call *call) {
    const int64_t *q = call->inputs[QUERIES]->shape;
    return q[1] / call->inputs[KEYS]->shape[1] * q[2];
}

static void sum_over_queries(gradient *self) {
    int64_t keys = self->op->call->inputs[KEYS]->shape[2], sharing = queries_of_key_head(self->op->call);
    int64_t first_key = self->first_row % keys, end_key = first_key + self->sums.rows;
    int64_t first = self->first_row / keys * sharing;
    pairs each;
    for (int64_t number = first; number < first + sharing; number += each.queries.count) {
        start_pairs(&each, self->op, number, first + sharing, false);
        if (each.queries.end <= first_key || each.queries.first >= end_key)
            continue;
        find_pairs(&each, first_key, end_key, self->output == GRAD_K);
        add_pairs(self, &each, self->output == GRAD_K ? &each.q : &each.grad);
    }
}

// A sink is a score with no value, and its factor is 1.
static void sum_for_sink(gradient *self) {
    const assay_call *call = self->op->call;
    const int64_t *q = call->inputs[QUERIES]->shape;
    double sink = element_of(call->inputs[SINKS], self->first_row).real;
    for (int64_t i = 0; sink != -INFINITY && i < q[0] * q[2]; i++) {
        const summary *own = (const summary *)call->plan + (i / q[2] * q[1] + self->first_row) * q[2] + i % q[2];
        pair each = {.weight = exp(sink - own->lse), .slope = 1};
        set_coefficient(&self->sums, 0, 0, with_error_of_delta(coefficient_of_score(own, &each, 1), own));
        for (int sum = 0; sum < SUM_COUNT; sum++)
            *sum_at(&self->sums, sum, 0, 0) += self->sums.each[sum].coefficients.at[0][0];
        self->terms[0]++;
    }
}

static void set_truth(const gradient *self, int64_t width, const assay_truth *truth) {
    const weighted_sums *sums = &self->sums;
    const int64_t *q = self->op->call->inputs[QUERIES]->shape, *v = self->op->call->inputs[VALUES]->shape;
    // A kernel may store the sum of each query head before it adds those that share a key head.
    int64_t partial_sums = self->output == GRAD_K || self->output == GRAD_V ? q[1] / v[1] : 1;
    for (int row = 0; row < sums->rows; row++) {
        int64_t start = (self->first_row + row) * width + sums->first_column - truth->first;
        for (int64_t i = greater(start, 0); i < lesser(start + sums->columns, truth->count); i++) {
            truth->value[i].real = *sum_at(sums, VALUE, row, i - start);
            truth->scale[i] = *sum_at(sums, MAGNITUDE, row, i - start);
            truth->terms[i] = self->terms[row];
            truth->figures[ROOT_SUM_OF_SQUARES][i] = sqrt(*sum_at(sums, SQUARE, row, i - start));
            truth->figures[WEIGHT_STEPS][i] = *sum_at(sums, STEPS, row, i - start);
            truth->figures[PRODUCT_SCALE][i] = *sum_at(sums, PRODUCTS, row, i - start);
            truth->figures[PRODUCT_LENGTH][i] = (double)greater(q[3], v[3]);
            truth->figures[UNDERFLOW_SCALE][i] = sqrt(*sum_at(sums, UNDERFLOW, row, i - start));
            truth->figures[PARTIAL_SUMS][i] = self->terms[row] > 0 ? (double)partial_sums : 0;
        }
    }
}

static void evaluate(const assay_call *call, const assay_truth *truth) {
    int output = truth->output;
    int64_t width = output == GRAD_SINKS ? 1 : call->outputs[output]->shape[3];
    int64_t end = (truth->first + truth->count - 1) / width + 1;
    // Rows are taken together while they belong to one key head.
    int64_t together = output == GRAD_SINKS ? 1
                       : output == GRAD_Q   ? queries_of_key_head(call)
                                            : call->inputs[KEYS]->shape[2];
    attention op = attention_of(call);
    weighted_sum each[SUM_COUNT];
    gradient self;
    weighted_sums *sums = &self.sums;
    self.op = &op;
    self.output = output;
    *sums = (weighted_sums){.each = each, .forms = FORMS, .count = SUM_COUNT};
    for (self.first_row = truth->first / width; self.first_row < end; self.first_row += sums->rows) {
        sums->rows =
            (int)lesser(lesser(rows_in_span(width), end - self.first_row), together - self.first_row % together);
        for (sums->first_column = 0; sums->first_column < width; sums->first_column += SPAN) {
            sums->columns = lesser(SPAN, width - sums->first_column);
            if (!meets_range(sums, self.first_row, width, truth))
                continue;
            clear_sums(sums);
            memset(self.terms, 0, sizeof self.terms);
            (output == GRAD_Q ? sum_over_keys : output == GRAD_SINKS ? sum_for_sink : sum_over_queries)(&self);
            set_truth(&self, width, truth);
        }
    }
}

static const assay_reference references[] = {{OP("attention_backward"), .evaluate = evaluate, PLAN(prepare)}};

const reference_table attention_backward_references = {references, ASSAY_COUNT(references)};

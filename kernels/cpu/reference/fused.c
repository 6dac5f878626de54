// The op `fused`. Beside its true value, each node of the expression has an interval that holds whatever a kernel may
// compute there: its operation over its arguments' intervals, widened by the error that the op has on its own.
#include "reference.h"
#include "total.h"
#include "view.h"

#include <assay/expression.h>
#include <float.h>

typedef long double real;

// -0 counts as less than +0, since a quotient tells them apart. With `low` above `high` it holds no number.
typedef struct enclosure {
    real truth, low, high;
    bool may_be_nan;
} enclosure;

typedef struct fusion {
    assay_expression tree;
    bool wide;                               // it computes in f64, and else in f32
    real roundoff, normal, subnormal, limit; // of that type: u, t, its least number and its largest
} fusion;

// Between these points, each operation is monotonic in each argument, except sin and cos.
enum { MOST_PROBES = 8 };
static const real GELU_MINIMUM_AT = -0.75179152469356445745L;

static bool is_below(real a, real b) {
    return a < b || (a == b && signbit(a) && !signbit(b));
}

static void include(enclosure *set, real value) {
    set->may_be_nan |= isnan(value);
    set->low = is_below(value, set->low) ? value : set->low;
    set->high = is_below(set->high, value) ? value : set->high;
}

static int find_probes(const enclosure *set, assay_operation operation, real probes[MOST_PROBES]) {
    int count = 0;
    if (set->may_be_nan)
        probes[count++] = NAN;
    if (set->low <= set->high)
        probes[count++] = set->low;
    if (!is_below(set->low, set->high))
        return count;
    probes[count++] = set->high;
    bool has_turn = operation == ASSAY_OP_GELU || operation == ASSAY_OP_POW;
    if (!has_turn && (set->low > 0 || set->high < 0) && set->low > -INFINITY && set->high < INFINITY)
        return count;
    const real inner[] = {-LDBL_MAX, -0.0L, 0, LDBL_MAX, operation == ASSAY_OP_GELU ? GELU_MINIMUM_AT : 1};
    for (int i = 0; i < ASSAY_COUNT(inner); i++)
        if (is_below(set->low, inner[i]) && is_below(inner[i], set->high))
            probes[count++] = inner[i];
    return count;
}

static inline real value_of(const fusion *fusion, assay_operation operation, real a, real b) {
    switch (operation) {
    case ASSAY_OP_ADD:
        return a + b;
    case ASSAY_OP_SUB:
        return a - b;
    case ASSAY_OP_MUL:
        return a * b;
    case ASSAY_OP_DIV:
        return a / b;
    case ASSAY_OP_MINIMUM:
        return isnan(a) || a < b ? a : b;
    case ASSAY_OP_MAXIMUM:
        return isnan(a) || a > b ? a : b;
    case ASSAY_OP_NEG:
        return -a;
    case ASSAY_OP_ABS:
        return fabsl(a);
    case ASSAY_OP_SQUARE:
        return a * a;
    case ASSAY_OP_RELU:
        return a <= 0 ? 0 : a;
    case ASSAY_OP_SQRT:
        return sqrtl(a);
    case ASSAY_OP_RECIPROCAL:
        return 1 / a;
    default:
        return function_value(operation, a, b, fusion->wide);
    }
}

// An error and one rounding of a result of this size. The factor covers the reference's own roundings.
static real rounding_of(const fusion *fusion, real size, real error) {
    return (error + fusion->roundoff * size + fusion->subnormal / 2) * (1 + 0x1p-9L);
}

// Includes a result, with all that lies within `error` and one rounding of it. Unless `crosses`, the sign is certain.
static void include_rounded(const fusion *fusion, enclosure *set, real value, real error, bool crosses) {
    if (!isfinite(value)) {
        include(set, value);
        return;
    }
    real size = fabsl(value), change = rounding_of(fusion, size, error);
    real least = size > change || crosses ? size - change : 0;
    real most = size + change > fusion->limit ? INFINITY : size + change;
    include(set, signbit(value) ? -least : least);
    include(set, signbit(value) ? -most : most);
}

// `reach` is the largest magnitude in the first argument's interval.
static void include_result(const fusion *fusion, enclosure *set, assay_operation operation, real a, real b,
                           real reach) {
    static const double ulps[ASSAY_OP_GELU + 1] = {
        [ASSAY_OP_POW] = 16, [ASSAY_OP_EXP] = 3,  [ASSAY_OP_LOG] = 3, [ASSAY_OP_SIN] = 4,
        [ASSAY_OP_COS] = 4,  [ASSAY_OP_TANH] = 5, [ASSAY_OP_ERF] = 16};
    real value = value_of(fusion, operation, a, b), u = fusion->roundoff, t = fusion->normal;
    switch (operation) {
    case ASSAY_OP_MINIMUM:
    case ASSAY_OP_MAXIMUM:
    case ASSAY_OP_RELU:
        include(set, value == 0 ? -value : value); // the sign of their zeros is open
        include(set, value);
        break;
    case ASSAY_OP_NEG:
    case ASSAY_OP_ABS:
        include(set, value);
        break;
    case ASSAY_OP_SIGMOID:
        include_rounded(fusion, set, value, (value > 0 ? u * value * (16 + (a < 0 ? -2 * a : 0)) : 0) + t, false);
        break;
    case ASSAY_OP_GELU:
        include_rounded(fusion, set, value, 20 * u * (reach + t), true);
        break;
    default:
        include_rounded(fusion, set, value, ulps[operation] * (2 * u * fabsl(value) + fusion->subnormal), false);
    }
}

// What the probes do not show.
static void include_turns(const fusion *fusion, enclosure *set, assay_operation operation, const enclosure *a,
                          const enclosure *b) {
    if ((operation == ASSAY_OP_SIN || operation == ASSAY_OP_COS) && a->low < a->high) {
        // An interval shorter than pi has one extremum at most, where the slope changes its sign.
        assay_operation slope = operation == ASSAY_OP_SIN ? ASSAY_OP_COS : ASSAY_OP_SIN;
        real first = value_of(fusion, slope, a->low, 0), last = value_of(fusion, slope, a->high, 0);
        bool whole = !(a->high - a->low < 3), rises = (first > 0) == (operation == ASSAY_OP_SIN);
        for (int peak = -1; peak <= 1; peak += 2)
            if (whole || (first * last < 0 && rises == (peak > 0)))
                include_rounded(fusion, set, peak, 8 * fusion->roundoff, false);
    }
    // A negative base has a power only where the exponent happens to be whole.
    if ((operation == ASSAY_OP_POW && signbit(a->low) && b->low < b->high) ||
        (operation == ASSAY_OP_GELU && a->low == -INFINITY))
        *set = (enclosure){set->truth, -INFINITY, INFINITY, true};
}

static enclosure enclose(const fusion *fusion, assay_operation operation, const enclosure *a, const enclosure *b) {
    enclosure set = {value_of(fusion, operation, a->truth, b->truth), INFINITY, -INFINITY, false};
    real firsts[MOST_PROBES], seconds[MOST_PROBES], reach = -a->low > a->high ? -a->low : a->high;
    int first_count = find_probes(a, operation, firsts), second_count = 1;
    seconds[0] = 0;
    if (assay_arity(operation) == 2)
        second_count = find_probes(b, operation, seconds);
    for (int i = 0; i < first_count; i++)
        for (int j = 0; j < second_count; j++)
            include_result(fusion, &set, operation, firsts[i], seconds[j], reach);
    include_turns(fusion, &set, operation, a, b);
    return set;
}

// Whether it holds only finite numbers of one sign, and no zero.
static bool is_plain(const enclosure *set) {
    return !set->may_be_nan && set->low <= set->high &&
           ((set->low > 0 && set->high < INFINITY) || (set->high < 0 && set->low > -INFINITY));
}

// The usual case of + - and *, in a fraction of the time: the interval's ends come from two known corners. False where
// the result is not plain, or the operation is another.
static bool enclose_plainly(const fusion *fusion, assay_operation operation, const enclosure *a, const enclosure *b,
                            enclosure *set) {
    if ((operation != ASSAY_OP_ADD && operation != ASSAY_OP_SUB && operation != ASSAY_OP_MUL) || !is_plain(a) ||
        !is_plain(b))
        return false;
    bool falls_with_a = operation == ASSAY_OP_MUL && b->low < 0;
    bool falls_with_b = operation == ASSAY_OP_SUB || (operation == ASSAY_OP_MUL && a->low < 0);
    real low = value_of(fusion, operation, falls_with_a ? a->high : a->low, falls_with_b ? b->high : b->low);
    real high = value_of(fusion, operation, falls_with_a ? a->low : a->high, falls_with_b ? b->low : b->high);
    *set = (enclosure){value_of(fusion, operation, a->truth, b->truth), low - rounding_of(fusion, fabsl(low), 0),
                       high + rounding_of(fusion, fabsl(high), 0), false};
    return (set->low > 0 && set->high <= fusion->limit) || (set->high < 0 && set->low >= -fusion->limit);
}

// The inputs' elements are `pitch` apart.
static enclosure evaluate(const fusion *fusion, const assay_value *inputs, int64_t pitch) {
    enclosure sets[ASSAY_MAX_NODES];
    for (int i = 0;; i++) {
        const assay_node *node = &fusion->tree.nodes[i];
        if (assay_arity(node->operation)) {
            const enclosure *a = &sets[node->arguments[0]], *b = &sets[node->arguments[1]];
            if (!enclose_plainly(fusion, node->operation, a, b, &sets[i]))
                sets[i] = enclose(fusion, node->operation, a, b);
        } else {
            double value = node->operation == ASSAY_OP_INPUT ? inputs[node->arguments[0] * pitch].real : node->constant;
            sets[i] =
                isnan(value) ? (enclosure){value, INFINITY, -INFINITY, true} : (enclosure){value, value, value, false};
            if (node->operation == ASSAY_OP_CONSTANT && !fusion->wide)
                include(&sets[i], (float)value);
        }
        if (i + 1 >= fusion->tree.count)
            return sets[i];
    }
}

static assay_status prepare_fused(const assay_call *call, assay_plan *plan, assay_error *error) {
    fusion *made = plan->data = malloc(sizeof *made);
    if (!made)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "out of host memory");
    made->wide = call->dtype == ASSAY_F64;
    const assay_format *format = assay_format_of(made->wide ? ASSAY_F64 : ASSAY_F32);
    made->roundoff = ldexpl(1, -format->digits);
    made->normal = ldexpl(1, format->min_exponent);
    made->subnormal = 2 * made->roundoff * made->normal;
    made->limit = format->highest;
    assay_expression_read(call, &made->tree);
    return ASSAY_OK;
}

static void evaluate_fused(const assay_call *call, const assay_truth *truth) {
    assay_value inputs[ASSAY_MAX_INPUTS][CHUNK];
    for (int64_t done = 0; done < truth->count; done += CHUNK) {
        int64_t count = lesser(CHUNK, truth->count - done);
        for (int input = 0; input < call->input_count; input++)
            if (call->inputs[input])
                load_broadcast(call, input, truth->first + done, count, inputs[input]);
        for (int64_t i = 0; i < count; i++) {
            enclosure result = evaluate(call->plan, &inputs[0][i], CHUNK);
            real below = result.truth - result.low, above = result.high - result.truth;
            double bound = (double)(below > above ? below : above);
            set_wide(truth, done + i, result.truth);
            // An interval with no finite radius is left to allows_fused.
            truth->scale[done + i] = isfinite(below) && isfinite(above) && isfinite(bound) ? bound : 0;
        }
    }
}

static bool allows_fused(const assay_call *call, int output, int64_t element, assay_value got) {
    (void)output;
    assay_value inputs[ASSAY_MAX_INPUTS] = {{0}};
    for (int input = 0; input < call->input_count; input++)
        if (call->inputs[input])
            load_broadcast(call, input, element, 1, &inputs[input]);
    enclosure result = evaluate(call->plan, inputs, 1);
    if (isnan(got.real))
        return result.may_be_nan;
    return assay_round(call->dtype, (double)result.low) <= got.real &&
           got.real <= assay_round(call->dtype, (double)result.high);
}

static const assay_reference references[] = {
    {OP("fused"), .evaluate = evaluate_fused, .allows = allows_fused, PLAN(prepare_fused)},
};

const reference_table fused_references = {references, ASSAY_COUNT(references)};

// How far an output may lie from the truth. docs/judge.md derives each bound.
#include "judge/bounds.h"

// The tight bounds count on terms that are drawn independently, as the op's own fills draw them.
static bool has_independent_terms(const test_case *parsed) {
    const call *call = &parsed->call;
    bound_call bound;
    call_bind(call, NULL, &bound);
    for (int i = 0; i < bound.abi.input_count; i++) {
        tensor summed = call->operands[i];
        if (!summed.present || call->op->inputs[i].roles & ASSAY_INDICES)
            continue;
        int axes = call->op->row_axes ? call->op->row_axes(&bound.abi, i) : -1;
        for (int axis = 0; axis < summed.rank; axis++)
            summed.shape[axis] = axes >> axis & 1 ? summed.shape[axis] : 1;
        if (parsed->layouts[i].value_count || parsed->layouts[i].is_alias || tensor_may_overlap_itself(&summed))
            return false;
    }
    return parsed->fill & call->op->fills;
}

static void tighten_for_fill(rule *rule, const test_case *parsed) {
    bool sums = rule->accuracy == ASSAY_SUM || rule->accuracy == ASSAY_MEAN;
    if (parsed->fill == ASSAY_FILL_SIGNED || (parsed->fill == ASSAY_FILL_OFFSET && !sums)) {
        rule->growth_floor = 16;
        rule->growth_root =
            sums && !(ASSAY_ONLY(parsed->call.dtype) & ASSAY_HALVES) && rule->roundoff <= 0x1p-24 ? 0 : 2;
        rule->growth_terms = sums ? INFINITY : parsed->fill == ASSAY_FILL_SIGNED ? 65536 : 4096;
    }
    bool whole = parsed->fill & (ASSAY_FILL_INTEGERS | ASSAY_FILL_PAIRED | ASSAY_FILL_TIES | ASSAY_FILL_LARGE);
    if (sums && whole && rule->roundoff <= 0x1p-24 && rule->input_error <= 0x1p-6) {
        rule->large_terms = parsed->fill == ASSAY_FILL_LARGE;
        rule->half_term = (rule->large_terms ? 256 : 1) * (0.5 - 0x1p-10);
    }
}

rule rule_for(const test_case *parsed, int operand, const assay_contract *contract) {
    const call *call = &parsed->call;
    rule rule = {.accuracy = call->op->accuracy,
                 .dtype = call->operands[operand].dtype,
                 .accumulator = assay_format_of(call->dtype == ASSAY_F64 ? ASSAY_F64 : ASSAY_F32),
                 .ulps = contract->ulps > 0 ? contract->ulps : call->op->ulps,
                 .input_error = contract->input_bits ? ldexp(1, 2 - contract->input_bits) : 0,
                 .winograd = contract->winograd && strcmp(call->op->name, "conv2d") == 0,
                 .flushes = contract->flushes_subnormals};
    for (assay_dtype dtype = 0; dtype < ASSAY_DTYPE_COUNT; dtype++)
        if (contract->accumulator_bits && assay_format_of(dtype)->digits == contract->accumulator_bits)
            rule.accumulator = assay_format_of(dtype);
    rule.roundoff = ldexp(1, contract->accumulator_bits ? -contract->accumulator_bits : -rule.accumulator->digits);
    if (rule.accuracy == ASSAY_EXACT && contract->ulps > 0)
        rule.accuracy = ASSAY_ULPS;
    if (!assay_is_float(rule.dtype))
        rule.accuracy = ASSAY_EXACT;
    if (rule.accuracy != ASSAY_EXACT && has_independent_terms(parsed))
        tighten_for_fill(&rule, parsed);
    return rule;
}

static double ulp(const assay_format *format, double value) {
    return assay_power_of_two(assay_exponent(format, value)) * assay_power_of_two(1 - format->digits);
}

static double growth(const rule *rule, double terms) {
    double general = 2 * (terms + 2), tight = rule->growth_floor + rule->growth_root * sqrt(terms);
    return terms <= rule->growth_terms && tight < general && rule->growth_floor > 0 ? tight : general;
}

static double bound_of_sum(const rule *rule, const expected *expected, double smallest_normal) {
    double u = rule->roundoff, scale = expected->scale, terms = expected->terms;
    double share = rule->accuracy == ASSAY_MEAN && terms > 0 ? 1 / terms : 1;
    if (rule->winograd)
        return (growth(rule, terms) + 1024) * u * (scale + smallest_normal) + rule->input_error * scale;
    // Large terms add up exactly too, unless a mean scales them first or there are very many.
    if (rule->half_term > 0)
        return fmax(rule->half_term * share, rule->large_terms && (share < 1 || terms > 0x1p26) ? 16 * u * scale : 0);
    return growth(rule, terms) * u * (scale + smallest_normal) + rule->input_error * (scale + terms * smallest_normal) +
           (rule->flushes ? 2 * terms * smallest_normal : 0);
}

double bound_of(const rule *rule, const expected *expected) {
    double u = rule->roundoff, t = assay_power_of_two(rule->accumulator->min_exponent);
    double magnitude = fabs(expected->value), scale = expected->scale, bound = 0;
    // The rules that are not in ulps take a declared error of their function on top.
    double of_function = rule->ulps > 0 ? rule->ulps * ulp(rule->accumulator, magnitude) : 0;
    switch (rule->accuracy) {
    case ASSAY_SUM:
    case ASSAY_MEAN:
        bound = bound_of_sum(rule, expected, t);
        break;
    case ASSAY_SOFTMAX:
        bound = u * magnitude * (2 * growth(rule, expected->terms) + 4 * scale) + t;
        break;
    case ASSAY_LAYERNORM:
        bound = 2 * growth(rule, expected->terms) * u * scale;
        break;
    case ASSAY_SIGMOID:
        bound = (magnitude > 0 ? u * magnitude * (16 + 2 * scale) : 0) + t;
        break;
    case ASSAY_GELU:
        bound = 20 * u * (scale + t);
        break;
    case ASSAY_EMPIRICAL:
    case ASSAY_CARRIED:
        bound = scale;
        break;
    default:
        break;
    }
    bound += of_function;
    return rule->expected_is_rounded ? 2 * bound + ulp(assay_format_of(rule->dtype), magnitude) / 2 : bound;
}

static bool overflows(const rule *rule, const expected *expected) {
    if (rule->accuracy != ASSAY_SUM && rule->accuracy != ASSAY_MEAN)
        return false;
    return expected->scale * (rule->accuracy == ASSAY_MEAN ? expected->terms : 1) > rule->accumulator->highest;
}

static double rounded(const rule *rule, const expected *expected, double change) {
    if (rule->dtype == ASSAY_F64)
        return (double)((long double)expected->value + ((long double)expected->residual + change));
    double value = expected->value + change, result = assay_round(rule->dtype, value);
    return isnan(result) && !isnan(value) ? copysign(INFINITY, value) : result; // e4m3 has no infinity to order by
}

bool within_bound(const rule *rule, const expected *expected, double got, double *used) {
    *used = 0;
    if (isnan(expected->value))
        return isnan(got);
    if (got == assay_round(rule->dtype, expected->value) || overflows(rule, expected))
        return true;
    if (isinf(expected->value))
        return false;
    double bound = bound_of(rule, expected);
    if (!(rounded(rule, expected, -bound) <= got && got <= rounded(rule, expected, bound)))
        return false;
    // What the rounding of the output explains is not charged to the bound.
    double error = fabs(got - expected->value - expected->residual) - ulp(assay_format_of(rule->dtype), got) / 2;
    *used = isfinite(got) && error > 0 ? fmin(error / bound, 1) : 0;
    return true;
}

// quantize and dequantize. The plan of quantize has the largest magnitude of each block.
#include "blocks.h"
#include "reference.h"

#include <stdlib.h>

enum { CODES, SCALES };

// A kernel may multiply by reciprocals in f32, which moves a quotient by this much at most.
static const double SLACK = 0x1p-22;

static quantised matrix_of(const assay_call *call) {
    return (quantised){.codes = call->inputs[0], .block = assay_attribute_of(call, "block")};
}

static void raise_largest(const quantised *x, int64_t first, int64_t end, double *largest) {
    assay_value values[CHUNK];
    for (int64_t length = 0; first < end; first += length) {
        double *own = &largest[block_of(x, first)];
        length = load_stretch(x, first, CHUNK, values).count;
        for (int64_t i = 0; i < length; i++)
            *own = isnan(values[i].real) || fabs(values[i].real) > *own ? fabs(values[i].real) : *own;
    }
}

static assay_status find_largest(const assay_call *call, assay_plan *plan, assay_error *error) {
    quantised x = matrix_of(call);
    int64_t blocks = assay_element_count(call->outputs[SCALES]), count = assay_element_count(x.codes);
    double *largest = calloc((size_t)blocks + 1, sizeof *largest);
    if (!largest)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "no memory for %lld scales", (long long)blocks);
    // A band is the rows of one row of blocks.
    int64_t band = lesser(x.block->integers[0], x.codes->shape[0]) * x.codes->shape[1];
    int64_t bands = count ? (count - 1) / band + 1 : 0;
#pragma omp parallel for if (count > THREAD_WORK)
    for (int64_t number = 0; number < bands; number++)
        raise_largest(&x, number * band, lesser(count, (number + 1) * band), largest);
    plan->data = largest;
    return ASSAY_OK;
}

static double largest_in(const assay_call *call, int64_t block) {
    double largest = ((const double *)call->plan)[block], eps = (float)assay_real_of(call, "eps");
    return largest < eps ? eps : largest;
}

// `nudge` multiplies the quotient before it is rounded.
static double scale_of(const assay_call *call, int64_t block, double nudge) {
    assay_dtype dtype = assay_dtype_of(call->outputs[SCALES]);
    const assay_format *format = assay_format_of(dtype);
    const char *rounding = assay_text_of(call, "rounding");
    double highest = assay_format_of(assay_dtype_of(call->outputs[CODES]))->highest;
    double largest = largest_in(call, block) / number_or(call->inputs[1], 0, 1), scale = largest / highest * nudge;
    if (!isfinite(largest))
        return NAN;
    if (strcmp(rounding, "floor") == 0)
        scale = largest == 0 ? 0 : ldexp(1, ilogb(largest * (call->inputs[1] ? nudge : 1)) - ilogb(highest));
    if (strcmp(rounding, "up") == 0) {
        double step = ldexp(1, assay_exponent(format, scale) + 1 - format->digits);
        scale = ceil(scale / step) * step;
    }
    return assay_round(dtype, fmin(scale, format->highest));
}

// Ties go to even, and codes stop at the largest of either sign.
static double code_of(const assay_call *call, double x, double scale, double nudge) {
    assay_dtype dtype = assay_dtype_of(call->outputs[CODES]);
    double highest = assay_format_of(dtype)->highest, divisor = scale * number_or(call->inputs[1], 0, 1);
    int exponent = 0;
    bool is_exact = frexp(divisor, &exponent) == 0.5; // the reciprocal of a power of two is
    double quotient = divisor > 0 ? fmax(-highest, fmin(x / divisor * (is_exact ? 1 : nudge), highest)) : 0;
    return assay_is_float(dtype) ? assay_round(dtype, quotient) : rint(quotient);
}

static void evaluate_quantize(const assay_call *call, const assay_truth *truth) {
    quantised x = matrix_of(call);
    bool is_float = assay_is_float(assay_dtype_of(call->outputs[CODES]));
    for (int64_t i = 0; truth->output == SCALES && i < truth->count; i++)
        truth->value[i].real = scale_of(call, truth->first + i, 1);
    for (int64_t done = 0; truth->output == CODES && done < truth->count;) {
        double scale = scale_of(call, block_of(&x, truth->first + done), 1);
        for (int64_t end = done + load_stretch(&x, truth->first + done, truth->count - done, truth->value + done).count;
             done < end; done++) {
            double code = code_of(call, truth->value[done].real, scale, 1);
            truth->value[done] = is_float ? (assay_value){.real = code} : (assay_value){.integer = (int64_t)code};
        }
    }
}

// A number times its rounded reciprocal is never above 1, so a scale that is a power of two cannot come out larger.
static bool has_exact_scale(const assay_call *call, double largest) {
    int exponent = 0;
    double highest = assay_format_of(assay_dtype_of(call->outputs[CODES]))->highest;
    return !call->inputs[1] && frexp(largest / highest, &exponent) == 0.5;
}

static bool allows_quantize(const assay_call *call, int output, int64_t element, assay_value got) {
    quantised x = matrix_of(call);
    int64_t block = output == SCALES ? element : block_of(&x, element);
    double number = number_of(assay_dtype_of(call->outputs[output]), got), largest = largest_in(call, block);
    double least = scale_of(call, block, 1 - SLACK),
           most = scale_of(call, block, has_exact_scale(call, largest) ? 1 : 1 + SLACK);
    if (!isfinite(largest))
        return true;
    if (largest == 0)
        return output == SCALES ? isfinite(number) : number == 0;
    // A scale that underflows has no reciprocal, and a kernel may raise it to the least that has one.
    const assay_format *format = assay_format_of(assay_dtype_of(call->outputs[SCALES]));
    if (least < 0x1p-126)
        return output == SCALES ? number >= 0 && number <= ldexp(1, format->min_exponent + 1) : isfinite(number);
    if (output == SCALES)
        return least <= number && number <= most;
    double value = element_of(x.codes, element).real;
    double nearer = code_of(call, value, most, 1 - SLACK), farther = code_of(call, value, least, 1 + SLACK);
    return fmin(nearer, farther) <= number && number <= fmax(nearer, farther);
}

static void evaluate_dequantize(const assay_call *call, const assay_truth *truth) {
    quantised x = {call->inputs[0], call->inputs[1], call->inputs[2], assay_attribute_of(call, "block")};
    double whole = number_or(call->inputs[3], 0, 1);
    for (int64_t i = 0; i < truth->count;) {
        stretch part = load_stretch(&x, truth->first + i, truth->count - i, truth->value + i);
        for (int64_t end = i + part.count; i < end; i++) {
            truth->scale[i] = (fabs(truth->value[i].real) + fabs(part.zero)) * fabs(part.scale * whole);
            truth->value[i].real = (truth->value[i].real - part.zero) * part.scale * whole;
        }
    }
}

static const assay_reference references[] = {
    {OP("quantize"), .evaluate = evaluate_quantize, .allows = allows_quantize, PLAN(find_largest)},
    {OP("dequantize"), .evaluate = evaluate_dequantize},
};

const reference_table quantisation_references = {references, ASSAY_COUNT(references)};

// The references of each op family, as the table in plugin.c names them.
#ifndef REFERENCE_REFERENCE_H
#define REFERENCE_REFERENCE_H

#include <assay/element.h>

typedef void reference_evaluate(const assay_call *call, const assay_truth *truth);
typedef bool reference_allows(const assay_call *call, int output, int64_t element, assay_value got);
typedef assay_status reference_prepare(const assay_call *call, assay_plan *plan, assay_error *error);

typedef enum arithmetic { ADD, SUB, MUL, DIV, MINIMUM, MAXIMUM, NEG, ABS, SQUARE, RELU, SQRT, RECIPROCAL } arithmetic;
reference_evaluate evaluate_arithmetic, evaluate_weighted_add, evaluate_where;
reference_allows allows_either_zero, allows_relu;

// A function of one argument, in the precision that narrow dtypes need and in the one that f64 does.
typedef struct function {
    double (*narrow)(double x);
    long double (*wide)(long double x);
} function;
reference_evaluate evaluate_function, evaluate_pow, evaluate_sigmoid, evaluate_gelu;
reference_allows allows_gelu;

// One of the inexact functions, computed in f64 unless `wide`.
long double function_value(assay_operation operation, long double a, long double b, bool wide);
reference_evaluate evaluate_fused;
reference_allows allows_fused;
reference_prepare prepare_fused;

reference_evaluate evaluate_cast;
reference_allows allows_cast;
assay_value cast_value(assay_dtype from, assay_dtype to, assay_value x);
bool cast_may_give(assay_dtype from, assay_dtype to, assay_value x, assay_value got);

reference_evaluate evaluate_reshape, evaluate_transpose, evaluate_roll, evaluate_pad, evaluate_concat, evaluate_gather;
reference_allows allows_pad;

reference_evaluate evaluate_scatter, evaluate_scatter_add;
reference_allows allows_scatter;
reference_prepare prepare_scatter;

typedef enum reduction { SUM, MEAN, MAX, MIN, ARGMAX } reduction;
reference_evaluate evaluate_reduction;
reference_allows allows_extreme;

typedef enum normalization { SOFTMAX, LAYERNORM } normalization;
reference_evaluate evaluate_normalization;
reference_prepare prepare_normalization;

reference_evaluate evaluate_matmul, evaluate_conv2d;
reference_allows allows_conv2d;
reference_prepare prepare_conv2d;

#endif

// What the elementwise ops compute. Their own kernels, fused expressions and batches share it, and so give the same
// bits.
//
// A family's `apply(each)` picks its op and returns `each(f)`, where f computes one element.
#ifndef KERNELS_HIP_OPERATIONS_H
#define KERNELS_HIP_OPERATIONS_H

#include "number.h"

template <class Wide> struct binary_arithmetic {
    assay_operation op;
    Wide alpha, beta;

    template <class Each> DEVICE auto apply(Each each) const {
        switch (op) {
        case ASSAY_OP_ADD:
            return each([](Wide a, Wide b) { return plus(a, b); });
        case ASSAY_OP_SUB:
            return each([](Wide a, Wide b) { return minus(a, b); });
        case ASSAY_OP_MUL:
            return each([](Wide a, Wide b) { return times(a, b); });
        case ASSAY_OP_MINIMUM:
            return each([](Wide a, Wide b) { return smaller(a, b); });
        case ASSAY_OP_MAXIMUM:
            return each([](Wide a, Wide b) { return larger(a, b); });
        default:
            return each([&](Wide a, Wide b) { return plus(times(alpha, a), times(beta, b)); });
        }
    }
};

template <class Wide> DEVICE Wide magnitude(Wide x) {
    if constexpr (std::is_integral_v<Wide>)
        return x < 0 ? negated(x) : x;
    else
        return fabs(x);
}

template <class Wide> struct unary_arithmetic {
    assay_operation op;

    template <class Each> DEVICE auto apply(Each each) const {
        switch (op) {
        case ASSAY_OP_NEG:
            return each([](Wide x) { return negated(x); });
        case ASSAY_OP_ABS:
            return each([](Wide x) { return magnitude(x); });
        case ASSAY_OP_SQUARE:
            return each([](Wide x) { return times(x, x); });
        default:
            return each([](Wide x) { return x < 0 ? 0 : x; });
        }
    }
};

// Calls, not copies: these carry long paths for rare arguments, which every element of a pack would repeat.
template <class Real> __device__ __attribute__((noinline)) Real power(Real a, Real b) {
    return pow(a, b);
}

template <class Real> __device__ __attribute__((noinline)) Real sine_or_cosine(Real x, bool sine) {
    return sine ? sin(x) : cos(x);
}

DEVICE double sigmoid(double x) {
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

DEVICE double gelu(double x) {
    return x * 0.5 * (1 + erf(x * M_SQRT1_2));
}

// A card has time for some 40 instructions on each element of 16 bits that it reads and writes. The library's exp,
// division and erf would take most of them, so f32 has forms of its own.
//
// The exponent is off by 1.3 u |x|, and the other steps add 10 u. The bound allows 2 u |x| and 16 u. The factor of 8
// keeps the larger subnormal results, which the reciprocal would flush.
DEVICE float sigmoid(float x) {
    return quick_reciprocal(0.125F + quick_exp2(multiply_add(x, static_cast<float>(-M_LOG2E), -3.0F))) * 0.125F;
}

// The normal distribution's tail beyond |x| is 2 to a polynomial, which falls all the way to -inf. Its coefficients are
// fitted for the least largest error of the tail, which is 0.9 u where the bound allows 20 u.
DEVICE float gelu(float x) {
    float exponent = -1.57433294e-06F;
    const float coefficients[] = {2.5878815e-05F, -0.000129778826F, -0.000254357699F, 0.00719227875F,
                                  -0.0525685176F, -0.459189832F,    -1.15110672F,     -1};
#pragma unroll
    for (float coefficient : coefficients)
        exponent = multiply_add(exponent, fabsf(x), coefficient);
    float tail = quick_exp2(exponent);
    return x * (x < 0 ? tail : 1 - tail);
}

template <class Real> struct binary_function {
    assay_operation op;

    template <class Each> DEVICE auto apply(Each each) const {
        if (op == ASSAY_OP_DIV)
            return each([](Real a, Real b) { return a / b; });
        return each([](Real a, Real b) { return power(a, b); });
    }
};

template <class Real> struct unary_function {
    assay_operation op;

    template <class Each> DEVICE auto apply(Each each) const {
        switch (op) {
        case ASSAY_OP_SQRT:
            return each([](Real x) { return sqrt(x); });
        case ASSAY_OP_RECIPROCAL:
            return each([](Real x) { return 1 / x; });
        case ASSAY_OP_EXP:
            return each([](Real x) { return exp(x); });
        case ASSAY_OP_LOG:
            return each([](Real x) { return log(x); });
        case ASSAY_OP_SIN:
        case ASSAY_OP_COS:
            return each([&](Real x) { return sine_or_cosine(x, op == ASSAY_OP_SIN); });
        case ASSAY_OP_TANH:
            return each([](Real x) { return tanh(x); });
        case ASSAY_OP_ERF:
            return each([](Real x) { return erf(x); });
        case ASSAY_OP_SIGMOID:
            return each([](Real x) { return sigmoid(x); });
        default:
            return each([](Real x) { return gelu(x); });
        }
    }
};

__host__ DEVICE bool is_arithmetic(assay_operation op) {
    return op <= ASSAY_OP_WEIGHTED_ADD || (op >= ASSAY_OP_NEG && op <= ASSAY_OP_RELU);
}

// Replaces `a` with the results of whichever of two families has the operation.
template <class Binary, class Unary, class Wide, int width>
DEVICE void operate_as(Binary binary, Unary unary, lanes<Wide, width> &a, const lanes<Wide, width> &b) {
    auto pairs = [&](auto f) {
#pragma unroll
        for (int i = 0; i < width; i++)
            a.of[i] = f(a.of[i], b.of[i]);
    };
    if (binary.op < ASSAY_OP_NEG)
        binary.apply(pairs);
    else
        unary.apply([&](auto f) { pairs([&](Wide x, Wide) { return f(x); }); });
}

template <class Wide, int width>
DEVICE void operate_arithmetic(assay_operation op, lanes<Wide, width> &a, const lanes<Wide, width> &b, Wide alpha = 0,
                               Wide beta = 0) {
    operate_as(binary_arithmetic<Wide>{op, alpha, beta}, unary_arithmetic<Wide>{op}, a, b);
}

// Any operation that the type has.
template <class Wide, int width>
DEVICE void operate(assay_operation op, lanes<Wide, width> &a, const lanes<Wide, width> &b, Wide alpha = 0,
                    Wide beta = 0) {
    if (is_arithmetic(op))
        operate_arithmetic(op, a, b, alpha, beta);
    else if constexpr (!std::is_integral_v<Wide>)
        operate_as(binary_function<Wide>{op}, unary_function<Wide>{op}, a, b);
}

#endif

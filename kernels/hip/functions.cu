// Division, roots and the transcendental functions, from the vendor's accurate maths library.
#include "elementwise.h"

namespace {

// Calls, not copies: these carry long paths for rare arguments, which every element of a pack would repeat.
template <class Real> __device__ __attribute__((noinline)) Real power(Real a, Real b) {
    return pow(a, b);
}

template <class Real> __device__ __attribute__((noinline)) Real sine_or_cosine(Real x, bool sine) {
    return sine ? sin(x) : cos(x);
}

template <class Real> DEVICE Real sigmoid(Real x) {
    Real small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

template <class Real> struct binary_function {
    function op;

    template <class Each> DEVICE auto apply(Each each) const {
        if (op == function::div)
            return each([](Real a, Real b) { return a / b; });
        return each([](Real a, Real b) { return power(a, b); });
    }
};

template <class Real> struct unary_function {
    function op;

    template <class Each> DEVICE auto apply(Each each) const {
        switch (op) {
        case function::sqrt:
            return each([](Real x) { return sqrt(x); });
        case function::reciprocal:
            return each([](Real x) { return 1 / x; });
        case function::exp:
            return each([](Real x) { return exp(x); });
        case function::log:
            return each([](Real x) { return log(x); });
        case function::sin:
        case function::cos:
            return each([&](Real x) { return sine_or_cosine(x, op == function::sin); });
        case function::tanh:
            return each([](Real x) { return tanh(x); });
        case function::erf:
            return each([](Real x) { return erf(x); });
        case function::sigmoid:
            return each([](Real x) { return sigmoid(x); });
        default:
            return each([](Real x) { return x * Real{0.5} * (1 + erf(x * static_cast<Real>(M_SQRT1_2))); });
        }
    }
};

} // namespace

assay_status run_binary_function(const assay_call *call, assay_error *error) {
    with_float(call->dtype, [&](auto format) {
        using wide = typename decltype(format)::wide;
        launch_binary<decltype(format)>(call, binary_function<wide>{variant_of<function>(call)});
    });
    return launch_status(call, error);
}

assay_status run_unary_function(const assay_call *call, assay_error *error) {
    with_float(call->dtype, [&](auto format) {
        using wide = typename decltype(format)::wide;
        launch_unary<decltype(format)>(call, unary_function<wide>{variant_of<function>(call)});
    });
    return launch_status(call, error);
}

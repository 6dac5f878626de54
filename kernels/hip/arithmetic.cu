// The elementwise ops of an instruction or two. They are kept apart from the functions, which need more registers.
#include "elementwise.h"

namespace {

template <class Wide> struct binary_arithmetic {
    arithmetic op;
    Wide alpha, beta;

    template <class Each> DEVICE auto apply(Each each) const {
        switch (op) {
        case arithmetic::add:
            return each([](Wide a, Wide b) { return plus(a, b); });
        case arithmetic::sub:
            return each([](Wide a, Wide b) { return minus(a, b); });
        case arithmetic::mul:
            return each([](Wide a, Wide b) { return times(a, b); });
        case arithmetic::minimum:
            return each([](Wide a, Wide b) { return smaller(a, b); });
        case arithmetic::maximum:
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
    arithmetic op;

    template <class Each> DEVICE auto apply(Each each) const {
        switch (op) {
        case arithmetic::neg:
            return each([](Wide x) { return negated(x); });
        case arithmetic::abs:
            return each([](Wide x) { return magnitude(x); });
        case arithmetic::square:
            return each([](Wide x) { return times(x, x); });
        default:
            return each([](Wide x) { return x < 0 ? 0 : x; });
        }
    }
};

} // namespace

assay_status run_binary_arithmetic(const assay_call *call, assay_error *error) {
    with_number(call->dtype, [&](auto format) {
        using wide = typename decltype(format)::wide;
        binary_arithmetic<wide> family = {variant_of<arithmetic>(call), static_cast<wide>(assay_real_of(call, "alpha")),
                                          static_cast<wide>(assay_real_of(call, "beta"))};
        launch_binary<decltype(format)>(call, family);
    });
    return launch_status(call, error);
}

assay_status run_unary_arithmetic(const assay_call *call, assay_error *error) {
    with_number(call->dtype, [&](auto format) {
        using wide = typename decltype(format)::wide;
        launch_unary<decltype(format)>(call, unary_arithmetic<wide>{variant_of<arithmetic>(call)});
    });
    return launch_status(call, error);
}

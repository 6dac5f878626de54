// What sum, mean, max, min and argmax keep while they run, and how they merge it.
//
// A reducer's `neutral` is a term that changes nothing. `state_of` makes a state of one term, `merge` joins two states
// in either order, and `result` gives the bits of the output.
#ifndef KERNELS_HIP_REDUCERS_H
#define KERNELS_HIP_REDUCERS_H

#include "number.h"

template <class Format> struct sum_reducer {
    using format = Format;
    using wide = typename Format::wide;
    using state = wide;
    using output = typename Format::bits;
    wide denominator; // 1, unless it is a mean

    DEVICE wide neutral() const { return 0; }
    DEVICE state state_of(wide term, int64_t) const { return term; }
    DEVICE state merge(state a, state b) const { return plus(a, b); }
    DEVICE output result(state sum) const { return Format::narrow(std::is_integral_v<wide> ? sum : sum / denominator); }
};

// A minimum is the maximum of the terms in mirrored order.
template <class Format> struct extreme_reducer {
    using format = Format;
    using wide = typename Format::wide;
    using state = wide;
    using output = typename Format::bits;
    bool is_minimum;

    DEVICE wide mirrored(wide value) const {
        if constexpr (std::is_integral_v<wide>)
            return is_minimum ? ~value : value;
        else
            return is_minimum ? -value : value;
    }

    DEVICE wide neutral() const { return mirrored(lowest<wide>()); }
    DEVICE state state_of(wide term, int64_t) const { return mirrored(term); }
    DEVICE state merge(state a, state b) const { return larger(a, b); }
    DEVICE output result(state extreme) const { return Format::narrow(mirrored(extreme)); }
};

// A neutral term can only tie when every term is the lowest, so it must not come with a position before the first.
template <class Format> struct argmax_reducer {
    using format = Format;
    using wide = typename Format::wide;
    struct state {
        wide value;
        int64_t position;
    };
    using output = int64_t;

    DEVICE wide neutral() const { return lowest<wide>(); }
    DEVICE state state_of(wide term, int64_t position) const { return {term, position}; }
    DEVICE output result(state best) const { return best.position; }

    DEVICE state merge(state a, state b) const {
        bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
        bool tied = a.value == b.value || (a_is_nan && b_is_nan);
        bool b_wins = tied ? b.position < a.position : b.value > a.value || b_is_nan;
        return {b_wins ? b.value : a.value, b_wins ? b.position : a.position};
    }
};

#endif

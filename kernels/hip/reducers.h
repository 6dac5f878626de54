// What sum, mean, max, min and argmax keep while they run, and how they merge it.
//
// A reducer's `neutral` is a term that changes nothing. `start` is the state of no terms. `take` adds a few
// terms `term(i)`, which lie `step` apart from the position `first` on, and after all that the state has. `merge` joins
// two states in either order, and `result` gives the bits of the output.
#ifndef KERNELS_HIP_REDUCERS_H
#define KERNELS_HIP_REDUCERS_H

#include "pack.h"

// NaN if either is.
template <class Wide> DEVICE Wide largest(Wide a, Wide b) {
    if constexpr (std::is_same_v<Wide, float>)
        return larger_or_nan(a, b);
    else
        return larger(a, b);
}

// Of a pack's first `count` elements.
template <class Format, int count, class Pack> DEVICE typename Format::wide largest_in(const Pack &terms) {
#ifdef GPU_COMPARES_PAIRS
    if constexpr (sizeof(typename Format::bits) == 2 && count > 1) {
        uint32_t pair = terms.words[0];
#pragma unroll
        for (int word = 1; word < count / 2; word++)
            pair = larger_pair_or_nan<Format::dtype == ASSAY_BF16>(pair, terms.words[word]);
        return largest(Format::widen(pair), Format::widen(pair >> 16));
    }
#endif
    auto top = Format::widen(terms.get(0));
#pragma unroll
    for (int i = 1; i < count; i++)
        top = largest(top, Format::widen(terms.get(i)));
    return top;
}

template <class Format> struct sum_reducer {
    using format = Format;
    using wide = typename Format::wide;
    using state = wide;
    using output = typename Format::bits;
    wide denominator; // 1, unless it is a mean

    DEVICE wide neutral() const { return 0; }
    DEVICE state start() const { return 0; }
    DEVICE state merge(state a, state b) const { return plus(a, b); }
    DEVICE output result(state sum) const { return Format::narrow(std::is_integral_v<wide> ? sum : sum / denominator); }

    template <int count, class Term> DEVICE state take(state sum, Term term, int64_t, int64_t) const {
#pragma unroll
        for (int i = 0; i < count; i++)
            sum = plus(sum, term(i));
        return sum;
    }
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
            return value * (is_minimum ? -1 : 1);
    }

    DEVICE wide neutral() const { return mirrored(lowest<wide>()); }
    DEVICE state start() const { return lowest<wide>(); }
    DEVICE state merge(state a, state b) const { return largest(a, b); }
    DEVICE output result(state extreme) const { return Format::narrow(mirrored(extreme)); }

    template <int count, class Term> DEVICE state take(state extreme, Term term, int64_t, int64_t) const {
#pragma unroll
        for (int i = 0; i < count; i++)
            extreme = largest(extreme, mirrored(term(i)));
        return extreme;
    }
};

// No term replaces the start unless it is larger, so a row of the lowest value gives position 0.
template <class Format> struct argmax_reducer {
    using format = Format;
    using wide = typename Format::wide;
    struct state {
        wide value;
        int64_t position;
    };
    using output = int64_t;

    DEVICE wide neutral() const { return lowest<wide>(); }
    DEVICE state start() const { return {lowest<wide>(), 0}; }
    DEVICE output result(state best) const { return best.position; }

    static DEVICE bool replaces(wide later, wide best) { return !(later <= best) && best == best; }

    template <int count, class Term> DEVICE state take(state best, Term term, int64_t first, int64_t step) const {
        int winner = -1;
#pragma unroll
        for (int i = 0; i < count; i++) {
            bool wins = replaces(term(i), best.value);
            best.value = wins ? term(i) : best.value;
            winner = wins ? i : winner;
        }
        return {best.value, winner < 0 ? best.position : first + winner * step};
    }

    DEVICE state merge(state a, state b) const {
        bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
        bool tied = a.value == b.value || (a_is_nan && b_is_nan);
        bool b_wins = tied ? b.position < a.position : b.value > a.value || b_is_nan;
        return {b_wins ? b.value : a.value, b_wins ? b.position : a.position};
    }
};

#endif

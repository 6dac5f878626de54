// What the norms and their gradients share: their input, and the moments of a stretch of a row.
#ifndef KERNELS_HIP_MOMENTS_H
#define KERNELS_HIP_MOMENTS_H

#include "row_part.h"

enum { X, RESIDUAL };

// With a residual, what is normalised is the sum as it is stored.
template <bool has_residual, class Part> DEVICE typename Part::values norm_input(const Part &row) {
    auto x = row.load(X);
    if (has_residual && row.plan.data[RESIDUAL]) {
        auto residual = row.load(RESIDUAL);
        row.assign(x, [&](int slot, int i) { return x(slot, i) + residual(slot, i); });
    }
    return x;
}

// The whole block must call it.
template <class Part> DEVICE typename Part::wide mean_of(const Part &row, const typename Part::values &x) {
    typename Part::wide total = 0;
    row.each([&](int slot, int i) { total += x(slot, i); });
    return row.plan.team.sum(total) / larger(row.count, 1);
}

// The centre is the mean for layernorm, and 0 for rmsnorm.
template <class Wide> struct moments {
    Wide count, centre, squares; // of the deviations from the centre

    // Moving the centre of each stretch adds to its squares, so nothing cancels.
    DEVICE moments merged(moments other) const {
        Wide both = count + other.count, distance = other.centre - centre;
        Wide shift = distance * (other.count / fmax(both, Wide{1}));
        return {both, centre + shift, squares + other.squares + distance * count * shift};
    }
};

#endif

// What the kernels of quantize share: the operands, and the rule that gives a block its scale.
#ifndef KERNELS_HIP_QUANTIZE_H
#define KERNELS_HIP_QUANTIZE_H

#include "codes.h"
#include "team.h"

enum class rounding { nearest, up, floor };

// The largest power of two that is not above a normal double.
DEVICE double power_below(double value) {
    return same_bits<double>(same_bits<uint64_t>(value) & 0x7ff0000000000000);
}

struct tensor_factor {
    float value;
    double reciprocal;
};

struct quantising {
    quantised out;
    matrix x;
    const float *tensor_scale; // may be NULL
    rounding rule;
    float eps;
    float highest, highest_scale;        // of the codes' dtype, and of the scales'
    double over_highest, over_top_power; // the reciprocals of the highest code, and of the power of two below it
    double scale_ulp, least_normal_scale;
    bool has_whole_codes;

    DEVICE tensor_factor whole() const {
        if (!tensor_scale)
            return {1, 1};
        return {*tensor_scale, 1 / double{*tensor_scale}};
    }

    // Before it is rounded to the nearest of its dtype.
    DEVICE float scale_for(float largest, tensor_factor whole) const {
        double wanted = larger(largest, eps) * whole.reciprocal;
        double scale = wanted * over_highest;
        if (!(wanted > 0 && wanted < INFINITY))
            return wanted;
        if (rule == rounding::floor)
            scale = power_below(wanted) * over_top_power;
        if (rule == rounding::up) {
            double step = power_below(fmax(scale, least_normal_scale)) * scale_ulp;
            scale = ceil(scale / step) * step;
        }
        return fminf(static_cast<float>(scale), highest_scale);
    }
};

// Enqueues the call, and gives true, if its rows and blocks are whole runs.
bool quantize_runs(const assay_call *call, const quantising &plan);

#endif

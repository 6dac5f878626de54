// The sums of a row of attention over some of its keys, and how several of those become its result.
#ifndef KERNELS_CUDA_ATTENTION_PARTIALS_CUH
#define KERNELS_CUDA_ATTENTION_PARTIALS_CUH

#include "hip/attention.h"

#include <float.h>

// The weights are relative to the score `top`. That starts finite, so that no difference is one of two infinities.
template <int Head> struct partial_row { float top, total, sums[Head]; };

// One column of up to `Most` partial rows together. All loads start before the first is needed.
template <int Most, int Head> DEVICE partial_row<1> merge(const partial_row<Head> *partials, int count, int column) {
    partial_row<1> each[Most], merged = {-FLT_MAX};
#pragma unroll
    for (int i = 0; i < Most; i++)
        each[i] = i < count ? partial_row<1>{partials[i].top, partials[i].total, partials[i].sums[column]} : merged;
#pragma unroll
    for (int i = 0; i < Most; i++)
        merged.top = fmaxf(merged.top, each[i].top);
#pragma unroll
    for (int i = 0; i < Most; i++) {
        float weight = __expf(each[i].top - merged.top);
        merged.total += weight * each[i].total;
        merged.sums[0] += weight * each[i].sums[0];
    }
    return merged;
}

template <int Head> DEVICE void save_column(partial_row<Head> &to, int column, partial_row<1> merged) {
    to.sums[column] = merged.sums[0];
    if (column == 0) {
        to.top = merged.top;
        to.total = merged.total;
    }
}

template <class Format>
DEVICE void store_column(const attention_geometry &shape, const query_place &place, int column, partial_row<1> all) {
    float sink = shape.sinks.data ? Format::widen(*place.row_of<uint16_t>(shape.sinks)) : -INFINITY;
    float top = fmaxf(all.top, sink), kept = __expf(all.top - top), total = kept * all.total + __expf(sink - top);
    if (column < shape.width)
        place.row_of<uint16_t>(shape.out)[column * shape.out.column] =
            Format::narrow(total == 0 ? 0 : kept * all.sums[0] / total);
    if (column == 0 && shape.lse.data)
        *place.row_of<float>(shape.lse) = top + logf(total);
}

#endif

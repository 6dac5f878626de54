// conv2d as an implicit matrix product for each group: filters by (channel, window) times (channel, window) by pixels.
// The second factor is never built. A table says where each term lies relative to its window's corner.
#include "ops.h"
#include "product.h"
#include "view.h"
#include "windows.h"

namespace {

struct alignas(VECTOR_BYTES) tap {
    int64_t y, x, offset;
};

struct image_strides {
    int64_t image, channel, y, x;
};

__global__ void __launch_bounds__(BLOCK) taps_kernel(conv_geometry conv, image_strides strides, divisor window_height,
                                                     divisor window_width, int64_t terms, tap *taps) {
    for (int64_t term = thread_in_grid(); term < terms; term += threads_in_grid()) {
        division column = window_width.divide(term), row = window_height.divide(column.quotient);
        int64_t y = row.remainder * conv.h.dilation, x = column.remainder * conv.w.dilation;
        taps[term] = {y, x, row.quotient * strides.channel + y * strides.y + x * strides.x};
    }
}

template <class Bits> struct patch_factor {
    const Bits *data;
    const tap *taps;
    image_strides strides;
    window_axis h, w;
    divisor output_height, output_width;
    int64_t pixels;

    // A thread reads four terms of one pixel, and its neighbours the neighbouring pixels.
    template <int side> struct reader {
        panel_place place;
        const Bits *corner;
        const tap *next;
        int64_t top, left;

        DEVICE reader(const patch_factor &factor, int64_t offset, int64_t first_pixel, int64_t first_term) {
            int thread = threadIdx.x;
            place = {thread % side, thread / side * QUAD, true};
            // A pixel past the last is never stored, so it may repeat that one.
            division x = factor.output_width.divide(smaller(first_pixel + place.line, factor.pixels - 1));
            division y = factor.output_height.divide(x.quotient);
            top = y.remainder * factor.h.stride - factor.h.before;
            left = x.remainder * factor.w.stride - factor.w.before;
            corner = factor.data + offset + y.quotient * factor.strides.image + top * factor.strides.y +
                     left * factor.strides.x;
            next = factor.taps + first_term + place.term;
        }

        DEVICE pack<Bits, QUAD> read(const patch_factor &factor, int terms) {
            tap own[QUAD];
#pragma unroll
            for (int i = 0; i < QUAD; i++)
                own[i] = place.term + i < terms ? next[i] : tap{-1 - top, 0, 0};
            next += tile_depth<side>;
            pack<Bits, QUAD> loaded = {};
#pragma unroll
            for (int i = 0; i < QUAD; i++) {
                bool inside = static_cast<uint64_t>(top + own[i].y) < static_cast<uint64_t>(factor.h.input) &&
                              static_cast<uint64_t>(left + own[i].x) < static_cast<uint64_t>(factor.w.input);
                loaded.put(i, inside ? corner[own[i].offset] : 0);
            }
            return loaded;
        }
    };
};

// The workspace holds the taps, a dense copy of the weights if their terms are unevenly spaced, and the partial sums.
struct conv_plan {
    conv_geometry conv;
    product_plan product;
    loop_nest weight_terms;
    size_t weights_offset, partials_offset;
};

size_t whole_vectors(int64_t bytes) {
    return divide_up(bytes, VECTOR_BYTES) * VECTOR_BYTES;
}

conv_plan plan_of(const assay_call *call) {
    const DLTensor *w = call->inputs[1];
    conv_geometry conv = conv_geometry_of(call);
    conv_plan plan = {conv,
                      product_plan_of(call, conv.groups, conv.filters, conv.batch * conv.h.output * conv.w.output,
                                      conv.channels * conv.h.window * conv.w.window),
                      nest_of_axes(w, 0b1110)};
    plan.weights_offset = plan.partials_offset = plan.product.k * sizeof(tap);
    if (plan.weight_terms.rank > 1)
        plan.partials_offset += whole_vectors(assay_element_count(w) * assay_element_bytes(w));
    return plan;
}

} // namespace

assay_status prepare_conv2d(const assay_call *call, assay_plan *prepared, assay_error *) {
    conv_plan plan = plan_of(call);
    if (!is_depthwise(call, plan.conv))
        prepared->workspace_bytes = plan.partials_offset + plan.product.workspace_bytes(call->dtype);
    return ASSAY_OK;
}

assay_status run_conv2d(const assay_call *call, assay_error *error) {
    const DLTensor *x = call->inputs[0];
    conv_plan plan = plan_of(call);
    const conv_geometry &conv = plan.conv;
    if (is_depthwise(call, conv)) {
        launch_depthwise(call, conv);
        return launch_status(call, error);
    }
    auto *workspace = static_cast<char *>(call->workspace);
    auto *taps = static_cast<tap *>(call->workspace);
    image_strides strides = {x->strides[0], x->strides[1], x->strides[2], x->strides[3]};
    launch(call->stream, taps_kernel, grid_of(divide_up(plan.product.k, BLOCK)), BLOCK, conv, strides,
           divisor_of(conv.h.window), divisor_of(conv.w.window), plan.product.k, taps);

    view weights = view_of(call->inputs[1]);
    int64_t term_stride = innermost_stride(plan.weight_terms, 0);
    if (plan.weight_terms.rank > 1) {
        weights = contiguous_view(workspace + plan.weights_offset, call->dtype, call->inputs[1]);
        copy_view(call->stream, weights, view_of(call->inputs[1]));
        term_stride = 1;
    }

    with_float(call->dtype, [&](auto format) {
        using Format = decltype(format);
        using bits = typename Format::bits;
        auto output = conv_output_of<Format>(call, conv, weights.strides[0]);
        output.partials = reinterpret_cast<typename Format::wide *>(workspace + plan.partials_offset);
        patch_factor<bits> patches = {
            data_of<bits>(x),          taps,          strides, conv.h, conv.w, divisor_of(conv.h.output),
            divisor_of(conv.w.output), plan.product.n};
        launch_product(call->stream, plan.product, output,
                       matrix_factor_of<bits>(weights.data, conv.filters, weights.strides[0], term_stride), patches);
    });
    return launch_status(call, error);
}

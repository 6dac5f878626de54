// conv2d of f16 and bf16 on Hopper's product: the windows of x by the filters, for each group. The copy engine reads
// both with their channels last, and an operand that lies otherwise is first copied to the workspace.
#include "convolutions.h"
#include "cuda/matmul/product.cuh"
#include "factors.cuh"
#include "pixel_output.cuh"
#include "repack.h"

namespace {

constexpr int TERM_CHANNELS = TERM_BYTES / sizeof(uint16_t);

// Sums as add_plain_steps does, but only as much of a line as was fetched.
struct channel_terms {
    using sum = float;
    static constexpr int SPARE_REGISTERS = 0;
    bool is_f16;
    step_order order;

    template <assay_dtype Dtype, class Sums, class Ring>
    DEVICE void add_as(Sums &sums, Ring &ring, const tile &at) const {
        int own_rows = group_in_block() * BOX_BYTES, previous = 0;
        int done_in_tap = order.steps_of_tap.divide(at.first_step).remainder;
#pragma unroll 1
        for (int step = 0; step < at.steps; step++) {
            done_in_tap = done_in_tap + 1 == order.steps_of_tap.value ? 0 : done_in_tap + 1;
            int bytes = done_in_tap == 0 ? order.last_bytes : LINE_BYTES;
            descriptor a = describe(ring.a() + own_rows), b = describe(ring.b());
            ring.wait_until_filled();
            // A branch between the products of one commit would make the compiler keep them apart.
            if (bytes == LINE_BYTES)
                start_products<Dtype>(sums, a, b, step > 0);
            else if (bytes == 3 * TERM_BYTES)
                start_products<Dtype, true, true, 3>(sums, a, b, step > 0);
            else if (bytes == 2 * TERM_BYTES)
                start_products<Dtype, true, true, 2>(sums, a, b, step > 0);
            else
                start_products<Dtype, true, true, 1>(sums, a, b, step > 0);
            leave_stage(sums, ring, step, previous);
        }
        wait_for_products<0>(sums);
        ring.release(previous);
    }

    template <class Sums, class Ring> DEVICE void add_steps(Sums &sums, Ring &ring, const tile &at) const {
        if (is_f16)
            add_as<ASSAY_F16>(sums, ring, at);
        else
            add_as<ASSAY_BF16>(sums, ring, at);
    }
};

// Where the first window starts, and how far before the image's end the last one does.
int lower_corner(const window_axis &axis) {
    return -axis.before;
}

int upper_corner(const window_axis &axis) {
    return axis.after - (axis.window - 1) * axis.dilation;
}

// The map has 8 bits for a corner, and the instruction 8 for a tap.
bool engine_can_walk(const window_axis &axis) {
    return axis.stride <= 8 && axis.before <= 128 && std::abs(upper_corner(axis)) < 128 &&
           (axis.window - 1) * axis.dilation < 256;
}

bool map_windows(CUtensorMap *map, const image_tensor &x, const conv_geometry &conv, int pixels, int channels) {
    static const auto encode = driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
    const int64_t axes[] = {x.channels, x.width, x.height, x.images},
                  given[] = {x.strides.x, x.strides.y, x.strides.image};
    cuuint64_t extents[4], strides[3];
    std::copy_n(axes, 4, extents);
    for (int i = 0; i < 3; i++) {
        if (axes[i + 1] > 1 && given[i] <= 0)
            return false;
        strides[i] = axes[i + 1] > 1 ? given[i] * sizeof(uint16_t) : 16;
    }
    const int lower[] = {lower_corner(conv.w), lower_corner(conv.h)},
              upper[] = {upper_corner(conv.w), upper_corner(conv.h)};
    const cuuint32_t steps[] = {1, cuuint32_t(conv.w.stride), cuuint32_t(conv.h.stride), 1};
    return encode && x.strides.channel == 1 &&
           encode(map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, const_cast<void *>(x.data), extents, strides, lower, upper,
                  channels, pixels, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                  CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

step_order order_of(const conv_geometry &conv) {
    int64_t last_channels = (conv.channels - 1) % STEP_CHANNELS + 1;
    return {short_divisor_of(divide_up(conv.channels, STEP_CHANNELS)), short_divisor_of(conv.w.window),
            int(divide_up(last_channels, TERM_CHANNELS) * TERM_BYTES)};
}

bool describe_windows(image_factor *factor, image_tensor x, const conv_geometry &conv, const tiling &cut,
                      repacker *copies) {
    factor->order = order_of(conv);
    auto map_all = [&] {
        return factor->encode_with(factor->order, [&](CUtensorMap *map, int channels) {
            return map_windows(map, x, conv, cut.rows, channels);
        });
    };
    // A step must not reach into the next group: zero weights would not cancel an infinity there.
    bool needs_gaps = conv.groups > 1 && conv.channels % TERM_CHANNELS != 0;
    if (needs_gaps || !map_all())
        if (!copies->replace(&x, conv.groups) || !map_all())
            return false;
    factor->h = short_axis_of(conv.h);
    factor->w = short_axis_of(conv.w);
    factor->output_height = short_divisor_of(conv.h.output);
    factor->output_width = short_divisor_of(conv.w.output);
    factor->group_channels = x.channels / conv.groups;
    factor->bytes = cut.rows * LINE_BYTES;
    return true;
}

bool describe_filters(filter_factor *factor, image_tensor w, const conv_geometry &conv, const tiling &cut,
                      repacker *copies) {
    int lines = std::min<int64_t>(cut.columns, conv.filters), last_lines = (conv.filters - 1) % cut.columns + 1;
    factor->order = order_of(conv);
    factor->group_filters = conv.filters;
    factor->bytes = lines * LINE_BYTES;
    auto map_tile = [&](step_maps *maps, int filters) {
        return maps->encode_with(factor->order, [&](CUtensorMap *map, int channels) {
            return map_tensor(map, w.data, sizeof(uint16_t),
                              {{w.channels, w.strides.channel, channels},
                               {w.width, w.strides.x, 1},
                               {w.height, w.strides.y, 1},
                               {w.images, w.strides.image, filters}});
        });
    };
    auto map_all = [&] { return map_tile(factor, lines) && map_tile(&factor->last_tile, last_lines); };
    return map_all() || (copies->replace(&w, 1) && map_all());
}

assay_status convolve(const assay_call *call, assay_plan *plan, assay_error *error) {
    conv_geometry conv = conv_geometry_of(call);
    if (is_depthwise(call, conv))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it leaves depthwise filters to the portable kernel");
    product<image_factor, filter_factor, channel_terms, pixel_output> work = {};
    if (!is_short_convolution(call, conv) ||
        !set_extents(&work.size, conv.batch * conv.h.output * conv.w.output, conv.filters,
                     conv.h.window * conv.w.window * divide_up(conv.channels, STEP_CHANNELS), conv.groups))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes no empty or vast operand");
    if (!engine_can_walk(conv.h) || !engine_can_walk(conv.w))
        return assay_fail(error, ASSAY_UNSUPPORTED,
                          "it takes strides up to 8, and windows and padding of under 128 pixels");
    work.terms = {call->dtype == ASSAY_F16, order_of(conv)};
    auto describe = [&] {
        repacker copies = {plan ? nullptr : static_cast<char *>(call->workspace)};
        if (!describe_filters(&work.b, image_tensor_of(call->inputs[1]), conv, work.cut, &copies) ||
            !describe_windows(&work.a, image_tensor_of(call->inputs[0]), conv, work.cut, &copies))
            return false;
        work.out = pixel_output_of(call, work.size, work.cut);
        work.follows_repack = copies.count > 0;
        if (plan)
            plan->workspace_bytes = copies.bytes;
        else
            copies.launch_copies(call->stream);
        return true;
    };
    return multiply<tile_shape<2, 256, 1>, tile_shape<2, 192, 1>, tile_shape<2, 128, 2>, tile_shape<2, 64, 2>,
                    tile_shape<1, 128, 2>, tile_shape<1, 64, 2>>(call, work, !plan, error, describe);
}

} // namespace

assay_status prepare_implicit_conv2d(const assay_call *call, assay_plan *plan, assay_error *error) {
    return convolve(call, plan, error);
}

assay_status run_implicit_conv2d(const assay_call *call, assay_error *error) {
    return convolve(call, nullptr, error);
}

// conv2d with one channel in each group, which is limited by memory.
//
// A thread makes a strip of outputs down one column, so that its neighbours read neighbouring memory in any layout. For
// each column of the window it loads the strip's inputs at once, and uses each for all the rows of the window. The
// other columns find them in the cache. Where channels come last, a thread has four of them, and a block a slab of
// channels whose weights it keeps in shared memory.
#include "pack.h"
#include "windows.h"

namespace {

constexpr int VECTOR = 4, SLAB = 64, MOST_TAPS = 49;

struct depthwise_problem {
    const void *x, *w, *bias;
    void *out;
    short_strides x_strides, w_strides, out_strides;
    short_axis h, across;
    int bias_stride, filters, images;
    short_divisor multiplier; // the filters of a channel
    short_divisor lanes;      // the threads that share a strip, and differ in their channels
    short_divisor slabs, columns, strips, taps, window_width;
    int sites_in_block;
};

struct strip_place {
    int image, first_filter, filter, y, x;
    bool exists;
};

template <int Width, int Strip> DEVICE strip_place locate(const depthwise_problem &work, int block) {
    short_division lane = work.lanes.divide(Width == 1 ? block * BLOCK + threadIdx.x : threadIdx.x);
    short_division slab = work.slabs.divide(block);
    short_division column = work.columns.divide(lane.quotient + (Width == 1 ? 0 : slab.quotient * work.sites_in_block));
    short_division strip = work.strips.divide(column.quotient);
    int image = strip.quotient;
    if (Width == 1) {
        slab = work.slabs.divide(strip.quotient);
        image = slab.quotient;
    }
    int first_filter = slab.remainder * work.lanes.value * Width, filter = first_filter + lane.remainder * Width;
    bool is_spare = Width > 1 && lane.quotient >= work.sites_in_block;
    return {image,
            first_filter,
            filter,
            strip.remainder * Strip,
            column.remainder,
            image < work.images && filter < work.filters && !is_spare};
}

// The padding keeps the taps of a filter on different banks.
template <class Wide> struct alignas(VECTOR_BYTES) slab_weights { Wide of[MOST_TAPS][SLAB + VECTOR]; };
template <class Wide, int Width> struct alignas(VECTOR_BYTES) tap_weights { Wide of[Width]; };

template <class Format>
DEVICE typename Format::wide weight_at(const depthwise_problem &work, int filter, int row, int column) {
    auto *weights = static_cast<const typename Format::bits *>(work.w);
    return Format::widen(weights[work.w_strides.offset(filter, 0, row, column)]);
}

template <class Format> DEVICE void stage_weights(const depthwise_problem &work, int first_filter) {
    auto &staged = block_shared<slab_weights<typename Format::wide>>();
    int count = at_most(work.lanes.value * VECTOR, work.filters - first_filter) * work.taps.value;
#pragma unroll 3
    for (int i = threadIdx.x; i < count; i += BLOCK) {
        short_division tap = work.taps.divide(i), column = work.window_width.divide(tap.remainder);
        staged.of[tap.remainder][tap.quotient] =
            weight_at<Format>(work, first_filter + tap.quotient, column.quotient, column.remainder);
    }
}

template <class Format, int Width>
DEVICE tap_weights<typename Format::wide, Width> weights_of(const depthwise_problem &work, const strip_place &place,
                                                            int row, int column) {
    using wide = typename Format::wide;
    if constexpr (Width == 1)
        return {weight_at<Format>(work, place.filter, row, column)};
    else
        return *aligned_as<tap_weights<wide, Width>>(
            &block_shared<slab_weights<wide>>()
                 .of[row * work.across.window + column][place.filter - place.first_filter]);
}

// A pass takes Rows rows of the window, and Stride is the stride down the image. With one row, any stride will do.
template <class Format, int Width, int Strip, int Rows, int Stride>
DEVICE void make_strip(const depthwise_problem &work, const strip_place &place) {
    using bits = typename Format::bits;
    using wide = typename Format::wide;
    constexpr int LOADS = (Strip - 1) * Stride + Rows;
    const short_strides &strides = work.x_strides;
    int channel = Width == 1 ? work.multiplier.divide(place.filter).quotient : place.filter;
    int top = place.y * work.h.stride - work.h.before, left = place.x * work.across.stride - work.across.before;
    int spacing = Rows == 1 ? work.h.stride : 1;

    // Offsets outside the image may wrap, and are not used.
    pack<bits, Width> inputs[LOADS];
    auto load = [&](int row, int column) {
        uint32_t y = top + row * work.h.dilation, x = left + column * work.across.dilation;
        uint32_t height = place.exists && x < uint32_t(work.across.input) ? work.h.input : 0;
        uint32_t offset = strides.offset(place.image, channel, y, x);
#pragma unroll
        for (int i = 0; i < LOADS; i++, y += spacing, offset += uint32_t(spacing) * strides.y) {
            inputs[i] = {};
            if (y < height)
                inputs[i] = *aligned_as<pack<bits, Width>>(static_cast<const bits *>(work.x) + int(offset));
        }
    };
    load(0, 0);
    wide sums[Strip][Width];
#pragma unroll
    for (int j = 0; j < Width; j++) {
        bool has_bias = work.bias && place.exists;
        wide bias =
            Format::widen(has_bias ? static_cast<const bits *>(work.bias)[(place.filter + j) * work.bias_stride] : 0);
#pragma unroll
        for (int i = 0; i < Strip; i++)
            sums[i][j] = bias;
    }
    if constexpr (Width > 1) {
        stage_weights<Format>(work, place.first_filter);
        __syncthreads();
    }
    if (!place.exists)
        return;

#pragma unroll 1
    for (int first_row = 0, column = 0;;) {
#pragma unroll
        for (int row = 0; row < Rows; row++) {
            auto weights = weights_of<Format, Width>(work, place, first_row + row, column);
#pragma unroll
            for (int i = 0; i < Strip; i++)
#pragma unroll
                for (int j = 0; j < Width; j++)
                    sums[i][j] =
                        multiply_add(Format::widen(inputs[i * Stride + row].get(j)), weights.of[j], sums[i][j]);
        }
        if (++column == work.across.window) {
            column = 0;
            if (Rows > 1 || ++first_row == work.h.window)
                break;
        }
        load(first_row, column);
    }

    const short_strides &to = work.out_strides;
    int offset = to.offset(place.image, place.filter, place.y, place.x);
#pragma unroll
    for (int i = 0; i < Strip; i++)
        if (place.y + i < work.h.output)
            *aligned_as<pack<bits, Width>>(static_cast<bits *>(work.out) + (offset + i * to.y)) =
                pack_of<Format, Width>([&](int j) { return sums[i][j]; });
}

template <int Stride> constexpr int STRIP = 8 / Stride;

// The output has under 2^30 elements, so the grid needs no loop.
template <class Format, int Width, int Rows, int Stride>
__global__ void LAUNCH_BOUNDS(BLOCK, sizeof(typename Format::bits) * Width > 8 || Rows > 3 ? 2 : 3)
    depthwise_kernel(depthwise_problem work) {
    make_strip<Format, Width, STRIP<Stride>, Rows, Stride>(work, locate<Width, STRIP<Stride>>(work, blockIdx.x));
}

template <class Format, int Rows, int Stride> void launch_strips(const assay_call *call, depthwise_problem work) {
    const DLTensor *x = call->inputs[0], *out = call->outputs[0];
    work.strips = short_divisor_of(divide_up(work.h.output, STRIP<Stride>));
    int64_t sites = int64_t{work.images} * work.strips.value * work.across.output;
    if (work.multiplier.value == 1 && work.filters % VECTOR == 0 && work.taps.value <= MOST_TAPS &&
        has_channel_vectors(x, VECTOR) && has_channel_vectors(out, VECTOR) && sites < SHORT_LIMIT / BLOCK) {
        // Slabs are of equal size, in whole sectors of 32 bytes.
        int64_t slabs = divide_up(work.filters, SLAB), slab = 16 * divide_up(work.filters, 16 * slabs);
        work.slabs = short_divisor_of(slabs);
        work.lanes = short_divisor_of(std::min<int64_t>(slab, work.filters) / VECTOR);
        work.sites_in_block = BLOCK / work.lanes.value;
        launch(call->stream, depthwise_kernel<Format, VECTOR, Rows, Stride>,
               dim3(slabs * divide_up(sites, work.sites_in_block)), BLOCK, work);
        return;
    }
    bool channels_last = std::abs(work.x_strides.channel) < std::abs(work.x_strides.x);
    work.lanes = short_divisor_of(channels_last ? work.filters : 1);
    work.slabs = short_divisor_of(channels_last ? 1 : work.filters);
    launch(call->stream, depthwise_kernel<Format, 1, Rows, Stride>, dim3(divide_up(sites * work.filters, BLOCK)), BLOCK,
           work);
}

// The narrower the dtype, the less time there is for loads, and the more windows have a kernel of their own.
template <class Format> void choose_passes(const assay_call *call, const depthwise_problem &work) {
    auto is = [&](int rows, int stride) {
        return work.h.window == rows && work.h.stride == stride && work.h.dilation == 1;
    };
    if constexpr (sizeof(typename Format::bits) <= 4)
        if (is(3, 1))
            return launch_strips<Format, 3, 1>(call, work);
    if constexpr (sizeof(typename Format::bits) == 2) {
        if (is(3, 2))
            return launch_strips<Format, 3, 2>(call, work);
        if (is(5, 1))
            return launch_strips<Format, 5, 1>(call, work);
        if (is(7, 1))
            return launch_strips<Format, 7, 1>(call, work);
    }
    launch_strips<Format, 1, 1>(call, work);
}

} // namespace

void launch_depthwise(const assay_call *call, const conv_geometry &conv) {
    const DLTensor *x = call->inputs[0], *w = call->inputs[1], *bias = call->inputs[2], *out = call->outputs[0];
    depthwise_problem work = {x->data,
                              w->data,
                              data_of<void>(bias),
                              out->data,
                              short_strides_of(x),
                              short_strides_of(w),
                              short_strides_of(out),
                              short_axis_of(conv.h),
                              short_axis_of(conv.w)};
    work.bias_stride = bias ? bias->strides[0] : 0;
    work.filters = conv.groups * conv.filters;
    work.images = conv.batch;
    work.multiplier = short_divisor_of(conv.filters);
    work.columns = short_divisor_of(conv.w.output);
    work.taps = short_divisor_of(conv.h.window * conv.w.window);
    work.window_width = short_divisor_of(conv.w.window);
    with_float(call->dtype, [&](auto format) { choose_passes<decltype(format)>(call, work); });
}

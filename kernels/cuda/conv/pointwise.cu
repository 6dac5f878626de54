// conv2d of halves with a window of one pixel and up to 32 channels, which come last. Memory and latency limit it.
//
// A warp makes 32 pixels by one or two runs of 32 filters, with no shared memory and no barrier. Terms and filters may
// come in any order, so each lane loads and stores eight neighbouring channels at once. The warps that share pixels are
// neighbours, and find them in the cache, as they do the weights.
#include "convolutions.h"
#include "cuda/instructions.cuh"
#include "hip/pack.h"

namespace {

constexpr int THREADS = 128, VECTOR = 8, SIDE = 32; // of a warp's pixels, the channels and a run of filters

struct pointwise_problem {
    const uint16_t *x, *w, *bias;
    uint16_t *out;
    int pixels, channels, filters;
    int x_pitch, w_pitch, out_pitch, bias_stride;
    short_divisor across; // the warps that share pixels
};

template <class Format, int Runs>
__global__ void __launch_bounds__(THREADS) convolve_pixels(const pointwise_problem work) {
    short_division warp = work.across.divide(blockIdx.x * (THREADS / 32) + threadIdx.x / 32);
    int first_pixel = warp.quotient * SIDE, first_filter = warp.remainder * Runs * SIDE;
    int lane = threadIdx.x % 32, line = lane / 4, own = lane % 4 * VECTOR;
    if (first_pixel >= work.pixels)
        return;

    // Lines past the last are never stored, so they may repeat that one.
    auto load = [&](const uint16_t *lines, int pitch, int number, int count) {
        return own < work.channels ? __ldg(aligned_as<uint4>(lines + (min(number, count - 1) * pitch + own))) : uint4{};
    };
    uint4 a[4], b[4 * Runs];
#pragma unroll
    for (int i = 0; i < 4; i++)
        a[i] = load(work.x, work.x_pitch, first_pixel + 8 * i + line, work.pixels);
#pragma unroll
    for (int j = 0; j < 4 * Runs; j++)
        b[j] = load(work.w, work.w_pitch, first_filter + j / 4 * SIDE + line / 2 * VECTOR + j % 4 * 2 + line % 2,
                    work.filters);

    float sums[2][4 * Runs][4] = {};
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const uint32_t early[] = {a[2 * i].x, a[2 * i + 1].x, a[2 * i].y, a[2 * i + 1].y};
        const uint32_t late[] = {a[2 * i].z, a[2 * i + 1].z, a[2 * i].w, a[2 * i + 1].w};
#pragma unroll
        for (int j = 0; j < 4 * Runs; j++)
            multiply_add<Format::dtype>(sums[i][j], early, b[j].x, b[j].y);
#pragma unroll
        for (int j = 0; j < 4 * Runs; j++)
            multiply_add<Format::dtype>(sums[i][j], late, b[j].z, b[j].w);
    }

#pragma unroll
    for (int run = 0; run < Runs; run++) {
        int filter = first_filter + run * SIDE + own;
        if (filter >= work.filters)
            return;
        pack<uint16_t> bias = {};
        if (work.bias)
            bias = pack<uint16_t>::load(work.bias + filter * work.bias_stride, work.bias_stride, VECTOR);
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (int pixel = first_pixel + 8 * i + line; pixel < work.pixels)
                *aligned_as<pack<uint16_t>>(work.out + (pixel * work.out_pitch + filter)) = pack_of<Format>([&](int j) {
                    return sums[i / 2][4 * run + j / 2][i % 2 * 2 + j % 2] + Format::widen(bias.get(j));
                });
    }
}

template <class Format> auto kernel_for(int runs) {
    return runs == 1 ? convolve_pixels<Format, 1> : convolve_pixels<Format, 2>;
}

assay_status convolve(const assay_call *call, bool launches, assay_error *error) {
    const DLTensor *x = call->inputs[0], *w = call->inputs[1], *bias = call->inputs[2], *out = call->outputs[0];
    conv_geometry conv = conv_geometry_of(call);
    loop_nest x_pixels = nest_of_axes(x, 0b1101), out_pixels = nest_of_axes(out, 0b1101);
    if (!is_pointwise(conv) || conv.channels > SIDE || !is_short_convolution(call, conv) || x_pixels.rank > 1 ||
        out_pixels.rank > 1 || (conv.channels | conv.filters) % VECTOR || !has_channel_vectors(x, VECTOR) ||
        !has_channel_vectors(w, VECTOR) || !has_channel_vectors(out, VECTOR))
        return assay_fail(error, ASSAY_UNSUPPORTED,
                          "it takes only windows of one pixel, with few, aligned channels last");
    int runs = conv.filters > SIDE ? 2 : 1;
    auto kernel = call->dtype == ASSAY_F16 ? kernel_for<f16>(runs) : kernel_for<bf16>(runs);
    if (!launches)
        return require_ampere(kernel, 0, error);
    pointwise_problem work = {data_of<uint16_t>(x),
                              data_of<uint16_t>(w),
                              data_of<uint16_t>(bias),
                              data_of<uint16_t>(out),
                              int(nest_count(&x_pixels)),
                              int(conv.channels),
                              int(conv.filters),
                              int(innermost_stride(x_pixels, 0)),
                              short_strides_of(w).image,
                              int(innermost_stride(out_pixels, 0)),
                              bias ? int(bias->strides[0]) : 0,
                              short_divisor_of(divide_up(conv.filters, runs * SIDE))};
    launch(call->stream, kernel, divide_up(divide_up(work.pixels, SIDE) * work.across.value, THREADS / 32), THREADS,
           work);
    return launch_status(call, error);
}

} // namespace

assay_status prepare_pointwise_conv2d(const assay_call *call, assay_plan *, assay_error *error) {
    return convolve(call, false, error);
}

assay_status run_pointwise_conv2d(const assay_call *call, assay_error *error) {
    return convolve(call, true, error);
}

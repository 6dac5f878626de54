// Depthwise conv2d of halves with the channels last, on Hopper. At 4 TB/s there is time for under 30 instructions an
// output, too few for the addresses and bounds of the portable kernel. Here the copy engine brings a patch of 32
// channels with its padding, and every load from it has a constant offset.
//
// A thread makes a site of 2x7 pixels for two channels. The odd width puts the two sites of a warp on different banks.
// A block keeps its channels, and fetches the next tile's patch while it makes this one.
#include "boxes.h"
#include "convolutions.h"
#include "cuda/hopper.cuh"
#include "cuda/tensor_map.h"
#include "hip/pack.h"

namespace {

constexpr int SLAB = 32, LANES = SLAB / 2, PIXEL_BYTES = SLAB * sizeof(uint16_t);
constexpr int SITE_HEIGHT = 2, SITE_WIDTH = 7, STAGES = 2, MOST_PATCH_BYTES = 48 << 10;

struct depthwise_problem {
    CUtensorMap map;
    const uint16_t *w, *bias;
    uint16_t *out;
    short_strides w_strides, out_strides;
    short_axis h, across;
    int bias_stride, images, channels;
    short_divisor slabs;
    box_shape tiles, sites; // in the output, and in a tile
    int tile_images, patch_height, row_bytes, patch_bytes, stage_bytes;
};

using site_sums = float2[SITE_HEIGHT][SITE_WIDTH];

template <class Format, int Window, int Stride>
DEVICE void add_windows(site_sums &sums, const char *corner, int row_bytes, const float2 (*weights)[LANES]) {
#pragma unroll
    for (int y = 0; y < (SITE_HEIGHT - 1) * Stride + Window; y++, corner += row_bytes)
#pragma unroll
        for (int x = 0; x < (SITE_WIDTH - 1) * Stride + Window; x++) {
            uint32_t pair = *aligned_as<uint32_t>(corner + x * PIXEL_BYTES);
            float2 input = {Format::widen(pair), Format::widen(pair >> 16)};
            if constexpr (Format::dtype == ASSAY_BF16)
                input.y = same_bits<float>(pair & 0xffff0000);
#pragma unroll
            for (int i = 0; i < SITE_HEIGHT * SITE_WIDTH; i++) {
                int row = y - i / SITE_WIDTH * Stride, column = x - i % SITE_WIDTH * Stride;
                if (row < 0 || row >= Window || column < 0 || column >= Window)
                    continue;
                float2 weight = weights[row * Window + column][threadIdx.x % LANES];
                float2 &sum = sums[i / SITE_WIDTH][i % SITE_WIDTH];
                sum = {fmaf(input.x, weight.x, sum.x), fmaf(input.y, weight.y, sum.y)};
            }
        }
}

// For an `if`, the compiler would make a branch, and move the sum's last products into it.
DEVICE void store_if(bool exists, void *to, uint32_t word) {
    asm volatile("{ .reg .pred exists; setp.ne.b32 exists, %0, 0; @exists st.global.b32 [%1], %2; }" ::"r"(int{exists}),
                 "l"(to), "r"(word));
}

template <class Format>
DEVICE void store_site(const depthwise_problem &work, const site_sums &sums, box_shape::place at, int channel) {
    const short_strides &strides = work.out_strides;
#pragma unroll
    for (int y = 0; y < SITE_HEIGHT; y++) {
        uint16_t *row = work.out + strides.offset(at.image, channel, at.y + y, at.x);
        int count = at.y + y < work.h.output ? work.across.output - at.x : 0;
#pragma unroll
        for (int x = 0; x < SITE_WIDTH; x++)
            store_if(x < count, row + int64_t{x} * strides.x, Format::narrow_pair(sums[y][x].x, sums[y][x].y));
    }
}

template <class Format, int Window, int Stride>
__global__ void __launch_bounds__(BLOCK, Window > 5 ? 2 : 3)
    convolve_channels(const __grid_constant__ depthwise_problem work) {
    constexpr int TAPS = Window * Window;
    extern __shared__ __align__(1024) char stages[];
    __shared__ float2 weights[TAPS][LANES];
    __shared__ phase_barrier filled[STAGES];
    short_division block = work.slabs.divide(blockIdx.x);
    int first_channel = block.remainder * SLAB, channel = first_channel + threadIdx.x % LANES * 2;
    int apart = work.slabs.divide(gridDim.x).quotient;
    auto corner_of = [&](int tile) {
        box_shape::place at = work.tiles.locate(tile);
        return box_shape::place{at.image * work.tile_images, at.y * work.sites.height.value * SITE_HEIGHT,
                                at.x * work.sites.width.value * SITE_WIDTH};
    };
    auto fetch = [&](int tile, int stage) {
        if (threadIdx.x > 0 || tile >= work.tiles.count)
            return;
        box_shape::place at = corner_of(tile);
        filled[stage].arrive_and_announce(work.patch_bytes);
        fetch_box(stages + stage * work.stage_bytes, work.map,
                  make_int4(first_channel, at.x * Stride - work.across.before, at.y * Stride - work.h.before, at.image),
                  &filled[stage]);
    };
    for (int stage = 0; threadIdx.x == 0 && stage < STAGES; stage++) {
        filled[stage].start(1);
        publish_shared();
        fetch(block.quotient + stage * apart, stage);
    }

    float2 bias = {};
    if (work.bias && channel < work.channels)
        bias = {Format::widen(work.bias[channel * work.bias_stride]),
                Format::widen(work.bias[(channel + 1) * work.bias_stride])};
#pragma unroll 4
    for (int i = threadIdx.x; i < TAPS * SLAB; i += blockDim.x) {
        int filter = min(first_channel + i % SLAB, work.channels - 1), tap = i / SLAB;
        aligned_as<float>(weights)[i] =
            Format::widen(work.w[work.w_strides.offset(filter, 0, tap / Window, tap % Window)]);
    }
    __syncthreads();

    box_shape::place own = work.sites.locate(threadIdx.x / LANES);
    own = {own.image, own.y * SITE_HEIGHT, own.x * SITE_WIDTH};
    int in_patch = (own.image * work.patch_height + own.y * Stride) * work.row_bytes + own.x * Stride * PIXEL_BYTES +
                   threadIdx.x % LANES * sizeof(uint32_t);
    bool has_site = own.image < work.tile_images && channel < work.channels;
#pragma unroll 1
    for (int tile = block.quotient, turn = 0; tile < work.tiles.count; tile += apart, turn++) {
        box_shape::place at = corner_of(tile);
        at = {at.image + own.image, at.y + own.y, at.x + own.x};
        filled[turn % STAGES].wait(turn / STAGES % 2);
        if (has_site && at.image < work.images && at.y < work.h.output && at.x < work.across.output) {
            site_sums sums;
#pragma unroll
            for (int i = 0; i < SITE_HEIGHT * SITE_WIDTH; i++)
                sums[i / SITE_WIDTH][i % SITE_WIDTH] = bias;
            add_windows<Format, Window, Stride>(sums, stages + turn % STAGES * work.stage_bytes + in_patch,
                                                work.row_bytes, weights);
            store_site<Format>(work, sums, at, channel);
        }
        __syncthreads();
        if (threadIdx.x == 0)
            finish_shared_loads();
        fetch(tile + STAGES * apart, turn % STAGES);
    }
}

using depthwise_kernel = void(depthwise_problem);

template <class Format> depthwise_kernel *kernel_for(int64_t window, int64_t stride) {
    if (window == 3 && stride <= 2)
        return stride == 1 ? convolve_channels<Format, 3, 1> : convolve_channels<Format, 3, 2>;
    if (window == 5 && stride <= 2)
        return stride == 1 ? convolve_channels<Format, 5, 1> : convolve_channels<Format, 5, 2>;
    return window == 7 && stride == 1 ? convolve_channels<Format, 7, 1> : nullptr;
}

int threads_of(int64_t sites) {
    return divide_up(sites * LANES, 32) * 32;
}

// Takes the tile whose patches and warps cost least in all. A stride of 2 has four times the patch, and half the sites.
void choose_tile(depthwise_problem *work) {
    int64_t down = divide_up(work->h.output, SITE_HEIGHT), across = divide_up(work->across.output, SITE_WIDTH);
    int most = BLOCK / LANES / work->h.stride;
    double least = INFINITY;
    for (int64_t width = 1; width <= std::min<int64_t>(across, most / 2); width++) {
        int64_t height = even_part(down, most / width);
        int patch_height = reach_of(work->h, height * SITE_HEIGHT);
        int row_bytes = reach_of(work->across, width * SITE_WIDTH) * PIXEL_BYTES;
        int64_t fitting = std::min<int64_t>(most / (width * height), MOST_PATCH_BYTES / (patch_height * row_bytes));
        int images = even_part(work->images, fitting), bytes = images * patch_height * row_bytes;
        box_shape tiles = box_of(divide_up(work->images, images), divide_up(down, height), divide_up(across, width));
        double cost = tiles.count * (bytes / 64.0 + threads_of(images * height * width) + 64);
        if (cost >= least)
            continue;
        least = cost;
        work->tiles = tiles;
        work->sites = box_of(images, height, width);
        work->tile_images = images;
        work->patch_height = patch_height;
        work->row_bytes = row_bytes;
        work->patch_bytes = bytes;
    }
    work->stage_bytes = divide_up(work->patch_bytes, LINE_BYTES) * LINE_BYTES;
}

// NULL where the call does not suit it.
depthwise_kernel *plan(const assay_call *call, depthwise_problem *work) {
    const DLTensor *x = call->inputs[0], *w = call->inputs[1], *bias = call->inputs[2], *out = call->outputs[0];
    conv_geometry conv = conv_geometry_of(call);
    bool is_square = conv.h.window == conv.w.window && conv.h.stride == conv.w.stride && conv.h.dilation == 1 &&
                     conv.w.dilation == 1;
    auto kernel = (call->dtype == ASSAY_F16 ? kernel_for<f16> : kernel_for<bf16>)(conv.h.window, conv.h.stride);
    if (!kernel || !is_square || !is_depthwise(call, conv) || conv.filters > 1 || conv.groups % 2 ||
        !has_channel_vectors(out, 2))
        return nullptr;
    *work = {{},
             data_of<uint16_t>(w),
             data_of<uint16_t>(bias),
             data_of<uint16_t>(out),
             short_strides_of(w),
             short_strides_of(out),
             short_axis_of(conv.h),
             short_axis_of(conv.w),
             bias ? int(bias->strides[0]) : 0,
             int(conv.batch),
             int(conv.groups),
             short_divisor_of(divide_up(conv.groups, SLAB))};
    choose_tile(work);
    bool is_mapped = map_tensor(&work->map, x->data, sizeof(uint16_t),
                                {{conv.groups, x->strides[1], SLAB},
                                 {conv.w.input, x->strides[3], work->row_bytes / PIXEL_BYTES},
                                 {conv.h.input, x->strides[2], work->patch_height},
                                 {conv.batch, x->strides[0], work->tile_images}},
                                CU_TENSOR_MAP_SWIZZLE_NONE);
    return is_mapped ? kernel : nullptr;
}

} // namespace

assay_status prepare_depthwise_conv2d(const assay_call *call, assay_plan *, assay_error *error) {
    depthwise_problem work;
    depthwise_kernel *kernel = plan(call, &work);
    if (!kernel)
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes only square depthwise filters, with the channels last");
    return require_hopper(kernel, STAGES * MOST_PATCH_BYTES, error);
}

assay_status run_depthwise_conv2d(const assay_call *call, assay_error *error) {
    depthwise_problem work;
    depthwise_kernel *kernel = plan(call, &work);
    return launch_for_slabs(call, kernel, work, threads_of(work.sites.count), STAGES * work.stage_bytes, error);
}

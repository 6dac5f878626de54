// The kernel for a conv2d of halves with few channels in a group, such as a network's first layer.
//
// The copy engine would spend a line of 64 channels on each tap. Here a block holds a patch of the input in shared
// memory, read once from any layout, and its warps gather their operands from that. The unit is four channels of a
// pixel: a lane loads one for each of its rows, so four units, of whichever taps, make the 16 terms of an mma.
//
// A block keeps the weights of one slab, which is a few groups or some filters of one, and goes through tiles of 256
// pixels. Each warp has 32 of them. Two or three blocks on a multiprocessor hide each other's loads.
#ifndef KERNELS_CUDA_CONV_PATCHES_CUH
#define KERNELS_CUDA_CONV_PATCHES_CUH

#include "boxes.h"
#include "cuda/instructions.cuh"
#include "hip/pack.h"

constexpr int UNIT = 4, UNITS_IN_STEP = 4, PIECE = 8;
constexpr int WIDEST_SLAB = 64;    // in channels, and in filters
constexpr int COPY_LANES = 4;      // the most that share a pixel
constexpr int NOWHERE = INT32_MIN; // as an offset

struct patch_problem {
    const uint16_t *x, *w, *bias;
    uint16_t *out;
    short_strides x_strides, w_strides, out_strides;
    short_axis h, across;
    int bias_stride, images, groups, channels, filters;
    bool x_has_units, w_has_units, writes_vectors;

    int slab_groups, slab_filters; // the filters are those of one group
    short_divisor slabs, slabs_in_group;
    short_divisor group_units, window_width, steps;
    box_shape tiles, tile, patch;
    int tile_images;
    short_divisor patch_pixels, copy_lanes, out_vectors;

    // Shared memory, in units. The weights come first.
    int pixel_pitch, row_pitch, staged_pitch;
    int staged_start, bias_start, taps_start, patch_start, zeros_start, end;

    // ptxas cannot tell that it is 0. Left with plain moves, it would put the words of a in order anew for every mma.
    uint32_t zero;
};

struct slab_place {
    int first_group, groups;
    int first_filter, filters; // in each of its groups
};

// The halves stay apart until they are stored, since packing them would wait for their loads.
using gathered_unit = lanes<uint32_t, UNIT>;

DEVICE gathered_unit gather_unit(const uint16_t *tensor, int first, int stride, int count) {
    gathered_unit halves;
#pragma unroll
    for (int i = 0; i < UNIT; i++)
        halves.of[i] = i < count ? tensor[first + i * stride] : 0;
    return halves;
}

DEVICE uint2 packed(const gathered_unit &halves) {
    return {__byte_perm(halves.of[0], halves.of[1], 0x5410), __byte_perm(halves.of[2], halves.of[3], 0x5410)};
}

// Keeps several gathers of each thread in flight. `gather(i, &to)` returns unit i and says where it goes.
template <class Gather> DEVICE void stage_units(uint2 *shared, int count, Gather gather) {
    constexpr int BATCH = 6;
    for (int first = threadIdx.x; first < count; first += BATCH * BLOCK) {
        gathered_unit units[BATCH];
        int to[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (first + i * BLOCK < count)
                units[i] = gather(first + i * BLOCK, &to[i]);
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (first + i * BLOCK < count)
                shared[to[i]] = packed(units[i]);
    }
}

// The weights lie as [group][step][piece][lane], which is how mma takes them.
template <int Pieces> DEVICE void stage_weights(const patch_problem &work, const slab_place &slab, uint2 *shared) {
    int count = slab.groups * work.steps.value * Pieces * 32;
    auto source_of = [&](int i, int *present) {
        short_division step = work.steps.divide(i / (Pieces * 32));
        short_division unit = work.group_units.divide(step.remainder * UNITS_IN_STEP + i % UNITS_IN_STEP);
        short_division tap = work.window_width.divide(unit.quotient);
        int filter = i / UNITS_IN_STEP % (Pieces * PIECE), channel = unit.remainder * UNIT;
        *present = filter < slab.filters && tap.quotient < work.h.window ? work.channels - channel : 0;
        filter += (slab.first_group + step.quotient) * work.filters + slab.first_filter;
        return work.w_strides.offset(filter, channel, tap.quotient, tap.remainder);
    };
    if (!work.w_has_units)
        return stage_units(shared, count, [&](int i, int *to) {
            int present, from = source_of(*to = i, &present);
            return gather_unit(work.w, from, work.w_strides.channel, present);
        });
    for (int i = threadIdx.x; i < count; i += BLOCK) {
        int present, from = source_of(i, &present);
        copy_async<8>(shared + i, work.w + (present ? from : 0), present ? 8 : 0);
    }
}

// The byte of each unit of a window in the patch, from the window's corner. Those past the last tap lie beyond it.
DEVICE void stage_taps(const patch_problem &work, int *taps) {
#pragma unroll 1
    for (int i = threadIdx.x; i < work.steps.value * UNITS_IN_STEP; i += BLOCK) {
        short_division unit = work.group_units.divide(i), tap = work.window_width.divide(unit.quotient);
        int offset = tap.quotient * work.h.dilation * work.row_pitch +
                     tap.remainder * work.across.dilation * work.pixel_pitch + unit.remainder;
        taps[i] = sizeof(uint2) * (tap.quotient < work.h.window ? offset : work.zeros_start);
    }
}

DEVICE int place_in_patch(const patch_problem &work, int image, int y, int x) {
    return (image * work.patch.height.value + y) * work.row_pitch + x * work.pixel_pitch;
}

// `corner` is the tile's first pixel of the output.
DEVICE void stage_patch(const patch_problem &work, const slab_place &slab, box_shape::place corner, uint2 *patch) {
    int top = corner.y * work.h.stride - work.h.before, left = corner.x * work.across.stride - work.across.before;
    int units = slab.groups * work.group_units.value;
    auto source_of = [&](box_shape::place pixel, int channel) {
        uint32_t image = corner.image + pixel.image, y = top + pixel.y, x = left + pixel.x;
        bool inside = image < uint32_t(work.images) && y < uint32_t(work.h.input) && x < uint32_t(work.across.input);
        return inside ? work.x_strides.offset(image, slab.first_group * work.channels + channel, y, x) : NOWHERE;
    };
    if (!work.x_has_units)
        return stage_units(patch, units * work.patch.count, [&](int i, int *to) {
            short_division unit = {0, i}, group = {};
            if (units > 1) {
                unit = work.patch_pixels.divide(i);
                group = work.group_units.divide(unit.quotient);
            }
            box_shape::place pixel = work.patch.locate(unit.remainder);
            int channel = group.remainder * UNIT, from = source_of(pixel, group.quotient * work.channels + channel);
            *to = place_in_patch(work, pixel.image, pixel.y, pixel.x) + unit.quotient;
            return gather_unit(work.x, from, work.x_strides.channel, from == NOWHERE ? 0 : work.channels - channel);
        });
    for (int i = threadIdx.x; i < work.patch.count * work.copy_lanes.value; i += BLOCK) {
        short_division lane = work.copy_lanes.divide(i);
        box_shape::place pixel = work.patch.locate(lane.quotient);
        int from = source_of(pixel, 0);
        uint2 *to = patch + place_in_patch(work, pixel.image, pixel.y, pixel.x);
        const uint16_t *first = work.x + (from == NOWHERE ? 0 : from) + lane.remainder * UNIT;
#pragma unroll
        for (int unit = 0; unit < WIDEST_SLAB / UNIT; unit += COPY_LANES)
            if (lane.remainder + unit < units)
                copy_async<8>(to + lane.remainder + unit, first + unit * UNIT, from == NOWHERE ? 0 : 8);
    }
}

// A warp's 32 pixels by the filters of one group. `windows` are the bytes of shared memory where the windows of this
// lane's four pixels start. Past the last tap it reads zeros, since zero weights would not cancel an infinity.
template <class Format, int Pieces>
DEVICE void multiply_group(float (&sums)[2][Pieces][4], const patch_problem &work, const uint2 *shared,
                           const int (&windows)[4], int group) {
    const int *taps = aligned_as<int>(shared + work.taps_start) + threadIdx.x % UNITS_IN_STEP;
    const uint2 *weights = shared + group * work.steps.value * Pieces * 32 + threadIdx.x % 32;
    int first = group * work.group_units.value * sizeof(uint2), zeros = work.zeros_start * sizeof(uint2);
#pragma unroll(Pieces > 4 ? 1 : 3)
    for (int step = 0; step < work.steps.value; step++) {
        int tap = first + taps[step * UNITS_IN_STEP];
        uint2 rows[4], b[Pieces];
#pragma unroll
        for (int i = 0; i < 4; i++)
            rows[i] = *aligned_as<uint2>(aligned_as<char>(shared) + min(windows[i] + tap, zeros));
#pragma unroll
        for (int j = 0; j < Pieces; j++)
            b[j] = weights[(step * Pieces + j) * 32];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            uint32_t a[] = {rows[2 * i].x, rows[2 * i + 1].x, rows[2 * i].y, rows[2 * i + 1].y};
#pragma unroll
            for (uint32_t &word : a)
                word |= work.zero;
#pragma unroll
            for (int j = 0; j < Pieces; j++)
                multiply_add<Format::dtype>(sums[i][j], a, b[j].x, b[j].y);
        }
    }
}

// `staged` and `bias` start at the group's first filter.
template <class Format, int Pieces>
DEVICE void stage_sums(const float (&sums)[2][Pieces][4], const float *bias, int filters, uint16_t *staged, int pitch) {
#pragma unroll
    for (int j = 0; j < Pieces; j++) {
        int filter = j * PIECE + threadIdx.x % 4 * 2;
        if (filter >= filters)
            break;
        float2 added = *aligned_as<float2>(bias + filter);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float *pair = &sums[i / 2][j][i % 2 * 2];
            *aligned_as<uint32_t>(staged + (8 * i + threadIdx.x % 32 / 4) * pitch + filter) =
                Format::narrow_pair(pair[0] + added.x, pair[1] + added.y);
        }
    }
}

// Each lane knows the offset of one of the warp's pixels.
DEVICE void store_pixels(const patch_problem &work, const uint16_t *staged, int offset, int filters) {
    using vector = pack<uint16_t>;
    int lane = threadIdx.x % 32, pitch = work.staged_pitch * UNIT;
    if (!work.writes_vectors) {
#pragma unroll 1
        for (int filter = 0; offset != NOWHERE && filter < filters; filter += PIECE)
            aligned_as<vector>(staged + lane * pitch + filter)
                ->store(work.out + (offset + filter * work.out_strides.channel), work.out_strides.channel,
                        min(PIECE, filters - filter));
        return;
    }
#pragma unroll 4
    for (int i = 0; i < work.out_vectors.value; i++) {
        short_division place = work.out_vectors.divide(32 * i + lane);
        int to = __shfl_sync(~0U, offset, place.quotient), filter = place.remainder * PIECE;
        uint4 made = *aligned_as<uint4>(staged + place.quotient * pitch + filter);
        if (to != NOWHERE && filter < filters)
            *aligned_as<uint4>(work.out + (to + filter)) = made;
    }
}

template <class Format, int Pieces>
__global__ void __launch_bounds__(BLOCK, Pieces > 2 ? 2 : 3)
    convolve_patches(const __grid_constant__ patch_problem work) {
    extern __shared__ uint4 memory[];
    uint2 *shared = aligned_as<uint2>(memory);
    auto *staged = aligned_as<uint16_t>(shared + work.staged_start + threadIdx.x / 32 * 32 * work.staged_pitch);
    auto *bias = aligned_as<float>(shared + work.bias_start);

    short_division block = work.slabs.divide(blockIdx.x), part = work.slabs_in_group.divide(block.remainder);
    int first_group = part.quotient * work.slab_groups, first_filter = part.remainder * work.slab_filters;
    slab_place slab = {first_group, min(work.slab_groups, work.groups - first_group), first_filter,
                       min(work.slab_filters, work.filters - first_filter)};
    int first_output = first_group * work.filters + first_filter, outputs = slab.groups * slab.filters;
    bool has_bias = work.bias && int(threadIdx.x) < outputs;
    uint16_t own_bias = has_bias ? work.bias[(first_output + int(threadIdx.x)) * work.bias_stride] : 0;
    stage_taps(work, aligned_as<int>(shared + work.taps_start));
    if (threadIdx.x == 0)
        shared[work.zeros_start] = {};
    stage_weights<Pieces>(work, slab, shared);
    bias[threadIdx.x] = Format::widen(own_bias);

    // A pixel past the tile's last is never stored, so it may repeat that one.
    box_shape::place own = work.tile.locate(min(int(threadIdx.x), work.tile.count - 1));
    int own_window = place_in_patch(work, own.image, own.y * work.h.stride, own.x * work.across.stride), windows[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        windows[i] = __shfl_sync(~0U, (work.patch_start + own_window) * sizeof(uint2), 8 * i + threadIdx.x % 32 / 4);

    // A tile is stored while the next one's patch is on its way.
    int offset = NOWHERE, apart = work.slabs.divide(gridDim.x).quotient;
    for (int tile = block.quotient;; tile += apart) {
        box_shape::place corner = work.tiles.locate(tile);
        corner = {corner.image * work.tile_images, corner.y * work.tile.height.value, corner.x * work.tile.width.value};
        if (tile < work.tiles.count)
            stage_patch(work, slab, corner, shared + work.patch_start);
        commit_copies();
        if (tile > block.quotient)
            store_pixels(work, staged, offset, outputs);
        if (tile >= work.tiles.count)
            return;
        int image = corner.image + own.image, y = corner.y + own.y, x = corner.x + own.x;
        bool exists =
            int(threadIdx.x) < work.tile.count && image < work.images && y < work.h.output && x < work.across.output;
        offset = exists ? work.out_strides.offset(image, first_output, y, x) : NOWHERE;
        wait_for_copies<0>();
        __syncthreads();
        for (int group = 0; int(threadIdx.x / 32 * 32) < work.tile.count && group < slab.groups; group++) {
            float sums[2][Pieces][4] = {};
            multiply_group<Format>(sums, work, shared, windows, group);
            stage_sums<Format>(sums, bias + group * slab.filters, slab.filters, staged + group * slab.filters,
                               work.staged_pitch * UNIT);
        }
        __syncthreads();
    }
}

#endif

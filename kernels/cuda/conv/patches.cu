// Chooses the slab and the tile for the kernel of patches.cuh.
#include "convolutions.h"
#include "patches.cuh"

namespace {

// Two blocks fit on Hopper, and one on every card since Ampere.
constexpr int MOST_SHARED_BYTES = 99 << 10;
constexpr int MOST_CHANNELS = 32, MOST_UNITS_IN_WINDOW = 1024;

int odd_multiple(int64_t least, int unit) {
    return (divide_up(least, unit) | 1) * unit;
}

int pieces_of(const patch_problem &work) {
    return work.slab_filters <= 8 ? 1 : work.slab_filters <= 16 ? 2 : work.slab_filters <= 32 ? 4 : 8;
}

// Half a warp reads 4 units of 4 pixels at once. The pitches put those on different banks, also where the units run on
// into the window's next row. It is false if shared memory is too small.
bool lay_out(patch_problem *work, int64_t images, int64_t height, int64_t width) {
    int64_t patch_height = reach_of(work->h, height), patch_width = reach_of(work->across, width);
    if (std::max(patch_height, patch_width) > MOST_SHARED_BYTES ||
        images * patch_height * patch_width > MOST_SHARED_BYTES / int64_t{sizeof(uint2)})
        return false;
    work->tile_images = images;
    work->tile = box_of(images, height, width);
    work->tiles = box_of(divide_up(work->images, images), divide_up(work->h.output, height),
                         divide_up(work->across.output, width));
    work->patch = box_of(images, patch_height, patch_width);
    work->patch_pixels = short_divisor_of(work->patch.count);

    int units = work->group_units.value, last_tap = reach_of(work->across, 1) - 1;
    work->pixel_pitch = odd_multiple(work->slab_groups * units, units > 2 ? 4 : units);
    work->row_pitch = patch_width * work->pixel_pitch;
    work->row_pitch += (last_tap * work->pixel_pitch + 8 - work->row_pitch) & 15;
    work->staged_pitch = odd_multiple(work->slab_groups * work->slab_filters, PIECE) / UNIT;
    work->staged_start = work->slab_groups * work->steps.value * pieces_of(*work) * 32;
    work->bias_start = work->staged_start + BLOCK * work->staged_pitch;
    work->taps_start = work->bias_start + BLOCK / 2;
    work->patch_start = work->taps_start + work->steps.value * UNITS_IN_STEP / 2;
    work->zeros_start = work->patch_start + images * patch_height * work->row_pitch;
    work->end = work->zeros_start + 1;
    return work->end * sizeof(uint2) <= MOST_SHARED_BYTES;
}

// Takes the tile of up to `pixels` that costs least in all: each has a whole block's products, and a patch to load.
bool choose_tile(patch_problem *work, int pixels) {
    double least = INFINITY;
    patch_problem tried = *work;
    for (int widest : {8, 16, 32, 64, 256}) {
        int64_t width = even_part(work->across.output, std::min(widest, pixels));
        int64_t height = even_part(work->h.output, pixels / width);
        if (!lay_out(&tried, even_part(work->images, pixels / (width * height)), height, width))
            continue;
        // Where pixels are neighbours in memory, narrow tiles waste sectors.
        double row_cost = work->writes_vectors ? 0 : 16.0 * tried.tile.count / width;
        double cost = tried.tiles.count * (2.0 * BLOCK + tried.patch.count / 2 + row_cost);
        if (cost < least)
            *work = tried;
        least = std::min(least, cost);
    }
    return least < INFINITY;
}

void set_slab(patch_problem *work, const assay_call *call, int width) {
    // Sums are staged in pairs, which must not straddle two groups.
    int fitting = work->filters % 2 ? 1 : width / std::max(work->filters, work->group_units.value * UNIT);
    work->slab_groups = std::clamp(fitting, 1, work->groups);
    work->slab_filters = std::min(work->filters, width);
    work->slabs_in_group = short_divisor_of(divide_up(work->filters, width));
    work->slabs = short_divisor_of(divide_up(work->groups, work->slab_groups) * work->slabs_in_group.value);
    work->copy_lanes = short_divisor_of(std::min(COPY_LANES, work->slab_groups * work->group_units.value));
    work->out_vectors = short_divisor_of(divide_up(work->slab_groups * work->slab_filters, PIECE));
    work->writes_vectors = has_channel_vectors(call->outputs[0], PIECE) && work->groups * work->filters % PIECE == 0 &&
                           work->slab_groups * work->filters % PIECE == 0;
}

// The widest slab that fits with a full tile, and gives every multiprocessor work. Failing that, the narrowest.
bool choose_slab(patch_problem *work, const assay_call *call) {
    for (int pixels = BLOCK; pixels >= 64; pixels /= 2) {
        bool fits = false;
        for (int width = WIDEST_SLAB; width >= 16; width /= 2) {
            set_slab(work, call, width);
            fits = choose_tile(work, pixels);
            if (fits && int64_t{work->tiles.count} * work->slabs.value >= call->device->processors)
                break;
        }
        if (fits)
            return true;
    }
    return false;
}

bool plan(const assay_call *call, patch_problem *work) {
    const DLTensor *x = call->inputs[0], *w = call->inputs[1], *bias = call->inputs[2], *out = call->outputs[0];
    conv_geometry conv = conv_geometry_of(call);
    int64_t group_units = divide_up(conv.channels, UNIT), units = group_units * conv.h.window * conv.w.window;
    if (!is_short_convolution(call, conv) || is_depthwise(call, conv) || conv.channels > MOST_CHANNELS ||
        units > MOST_UNITS_IN_WINDOW)
        return false;
    *work = {data_of<uint16_t>(x),   data_of<uint16_t>(w),  data_of<uint16_t>(bias),
             data_of<uint16_t>(out), short_strides_of(x),   short_strides_of(w),
             short_strides_of(out),  short_axis_of(conv.h), short_axis_of(conv.w)};
    work->bias_stride = bias ? bias->strides[0] : 0;
    work->images = conv.batch;
    work->groups = conv.groups;
    work->channels = conv.channels;
    work->filters = conv.filters;
    work->x_has_units = has_channel_vectors(x, UNIT) && conv.channels % UNIT == 0;
    work->w_has_units = has_channel_vectors(w, UNIT) && conv.channels % UNIT == 0;
    work->group_units = short_divisor_of(group_units);
    work->window_width = short_divisor_of(conv.w.window);
    work->steps = short_divisor_of(divide_up(units, UNITS_IN_STEP));
    return choose_slab(work, call);
}

template <class Format> auto kernel_for(int pieces) {
    return pieces == 1   ? convolve_patches<Format, 1>
           : pieces == 2 ? convolve_patches<Format, 2>
           : pieces == 4 ? convolve_patches<Format, 4>
                         : convolve_patches<Format, 8>;
}

auto kernel_for(const assay_call *call, const patch_problem &work) {
    return call->dtype == ASSAY_F16 ? kernel_for<f16>(pieces_of(work)) : kernel_for<bf16>(pieces_of(work));
}

} // namespace

assay_status prepare_patch_conv2d(const assay_call *call, assay_plan *, assay_error *error) {
    patch_problem work;
    if (!plan(call, &work))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes only groups of up to %d channels, with small windows",
                          MOST_CHANNELS);
    return require_ampere(kernel_for(call, work), MOST_SHARED_BYTES, error);
}

assay_status run_patch_conv2d(const assay_call *call, assay_error *error) {
    patch_problem work;
    plan(call, &work);
    return launch_for_slabs(call, kernel_for(call, work), work, BLOCK, work.end * sizeof(uint2), error);
}

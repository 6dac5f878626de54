// The windows and the filters of a convolution as the factors of Hopper's product. A step is 64 channels of one tap.
//
// The copy engine takes several times as long for a line that is partly or wholly outside its tensor. So a tap's last
// step and the last tile of filters have smaller boxes. A short line keeps the pitch of a whole one in shared memory.
#ifndef KERNELS_CUDA_CONV_FACTORS_CUH
#define KERNELS_CUDA_CONV_FACTORS_CUH

#include "cuda/matmul/tiles.cuh"
#include "hip/windows.h"

constexpr int STEP_CHANNELS = LINE_BYTES / sizeof(uint16_t);

// Goes through the steps, without a division in each.
struct step_cursor {
    int channel, row, column;
    int last_channel, window_width; // the former is the first of a tap's last step

    DEVICE bool ends_tap() const { return channel == last_channel; }

    DEVICE void advance() {
        channel += STEP_CHANNELS;
        if (channel <= last_channel)
            return;
        channel = 0;
        if (++column < window_width)
            return;
        column = 0;
        row++;
    }
};

struct step_order {
    short_divisor steps_of_tap, window_width;
    int last_bytes; // of a line in a tap's last step, a multiple of TERM_BYTES

    DEVICE step_cursor from(int step) const {
        short_division tap = steps_of_tap.divide(step), column = window_width.divide(tap.quotient);
        return {tap.remainder * STEP_CHANNELS, column.quotient, column.remainder,
                (steps_of_tap.value - 1) * STEP_CHANNELS, window_width.value};
    }
};

// The maps for the first step of a tap and for its last.
struct step_maps {
    CUtensorMap map, last_map;

    // `encode` is given a map and the channels of its box.
    template <class Encode> bool encode_with(const step_order &order, Encode encode) {
        int last = order.last_bytes / sizeof(uint16_t);
        return encode(&map, order.steps_of_tap.value > 1 ? STEP_CHANNELS : last) && encode(&last_map, last);
    }

    // Each map that is used costs a read of memory, so the first serves where the two are alike.
    DEVICE const CUtensorMap *open_last(const step_order &order) const {
        if (order.last_bytes == LINE_BYTES || order.steps_of_tap.value == 1)
            return &map;
        prefetch_map(last_map);
        return &last_map;
    }
};

// Counts bytes as having come, which were announced and which no copy brings.
DEVICE void waive_bytes(phase_barrier *done, int bytes) {
    if (bytes > 0)
        asm volatile(HOPPER("mbarrier.complete_tx.relaxed.cta.shared::cta.b64 [%0], %1;")::"r"(shared_address(done)),
                     "r"(bytes)
                     : "memory");
}

// In its im2col mode the copy engine goes from window to window, on through rows and images, and takes one tap of each.
// It gives zeros for the padding.
struct image_factor : step_maps {
    step_order order;
    short_axis h, w;
    short_divisor output_height, output_width;
    int group_channels, bytes;

    DEVICE auto reader(const tile &at, int first_pixel) const {
        short_division x = output_width.divide(first_pixel), y = output_height.divide(x.quotient);
        int4 corner = make_int4(at.matrix.x * group_channels, x.remainder * w.stride - w.before,
                                y.remainder * h.stride - h.before, y.quotient);
        int missing = bytes / LINE_BYTES * (LINE_BYTES - order.last_bytes);
        const CUtensorMap *last = open_last(order);
        return [=, tap = order.from(at.first_step)](char *to, int, phase_barrier *done) mutable {
            asm volatile(HOPPER("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
                                "[%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};")::"r"(shared_address(to)),
                         "l"(tap.ends_tap() ? last : &map), "r"(corner.x + tap.channel), "r"(corner.y), "r"(corner.z),
                         "r"(corner.w), "r"(shared_address(done)), "h"(uint16_t(tap.column * w.dilation)),
                         "h"(uint16_t(tap.row * h.dilation))
                         : "memory");
            waive_bytes(done, tap.ends_tap() ? missing : 0);
            tap.advance();
        };
    }
};

// Pairs of blocks that share their filters were no faster on any layer.
struct filter_factor : step_maps {
    static constexpr bool MAY_PAIR = false;
    step_maps last_tile;
    step_order order;
    int group_filters, bytes;

    DEVICE auto reader(const tile &at, int first_filter) const {
        int filter = at.matrix.x * group_filters + first_filter,
            lines = min(bytes / LINE_BYTES, group_filters - first_filter);
        const step_maps *maps = lines * LINE_BYTES < bytes ? &last_tile : this;
        const CUtensorMap *last = maps->open_last(order);
        return [=, tap = order.from(at.first_step)](char *to, int, phase_barrier *done) mutable {
            fetch_box(to, tap.ends_tap() ? *last : maps->map, make_int4(tap.channel, tap.column, tap.row, filter),
                      done);
            waive_bytes(done, bytes - lines * (tap.ends_tap() ? order.last_bytes : LINE_BYTES));
            tap.advance();
        };
    }
};

#endif

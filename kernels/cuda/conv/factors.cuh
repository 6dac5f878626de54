// The windows and the filters of a convolution as the factors of Hopper's product. A step is 64 channels of one tap.
#ifndef KERNELS_CUDA_CONV_FACTORS_CUH
#define KERNELS_CUDA_CONV_FACTORS_CUH

#include "cuda/matmul/tiles.cuh"
#include "hip/windows.h"

constexpr int STEP_CHANNELS = LINE_BYTES / 2;

// Goes through the steps, without a division in each.
struct step_cursor {
    int channel, row, column;
    int channels, window_width;

    DEVICE void advance() {
        channel += STEP_CHANNELS;
        if (channel < channels)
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

    DEVICE step_cursor from(int step) const {
        short_division tap = steps_of_tap.divide(step), column = window_width.divide(tap.quotient);
        return {tap.remainder * STEP_CHANNELS, column.quotient, column.remainder, steps_of_tap.value * STEP_CHANNELS,
                window_width.value};
    }
};

// In its im2col mode the copy engine goes from window to window, on through rows and images, and takes one tap of each.
// It gives zeros for the padding.
struct image_factor {
    CUtensorMap map;
    step_order order;
    short_axis h, w;
    short_divisor output_height, output_width;
    int group_channels, bytes;

    DEVICE auto reader(const tile &at, int first_pixel) const {
        short_division x = output_width.divide(first_pixel), y = output_height.divide(x.quotient);
        int4 corner = make_int4(at.matrix.x * group_channels, x.remainder * w.stride - w.before,
                                y.remainder * h.stride - h.before, y.quotient);
        return [=, tap = order.from(at.first_step)](char *to, int, phase_barrier *done) mutable {
            asm volatile(HOPPER("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
                                "[%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};")::"r"(shared_address(to)),
                         "l"(&map), "r"(corner.x + tap.channel), "r"(corner.y), "r"(corner.z), "r"(corner.w),
                         "r"(shared_address(done)), "h"(uint16_t(tap.column * w.dilation)),
                         "h"(uint16_t(tap.row * h.dilation))
                         : "memory");
            tap.advance();
        };
    }
};

// A tile may reach into the next group's filters, whose sums are not stored.
struct filter_factor {
    static constexpr bool MAY_PAIR = true;
    CUtensorMap map;
    step_order order;
    int group_filters, pair, box_lines, bytes;

    DEVICE auto reader(const tile &at, int first_filter) const {
        int own = pair == 2 ? rank_in_cluster() * box_lines : 0,
            filter = at.matrix.x * group_filters + first_filter + own;
        return [=, tap = order.from(at.first_step)](char *to, int, phase_barrier *done) mutable {
            int4 corner = make_int4(tap.channel, tap.column, tap.row, filter);
            if (pair == 2)
                fetch_box_for_pair(to + own * LINE_BYTES, map, corner, done);
            else
                fetch_box(to, map, corner, done);
            tap.advance();
        };
    }
};

#endif

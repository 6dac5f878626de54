// How the factors of the widened product reach shared memory: a step's terms of a tile's lines, as asynchronous copies.
#ifndef KERNELS_CUDA_PANELS_CUH
#define KERNELS_CUDA_PANELS_CUH

#include "hip/nest.h"
#include "instructions.cuh"

// A panel keeps the direction of global memory. Either padding puts what a warp reads at once on 32 different banks:
// 4 terms of 8 lines in f32, and of 4 lines in f64.
template <class Real, int Side, int Depth> struct panel_shape {
    static constexpr int LINE_PITCH = Depth + 4, TERM_PITCH = Side + 32 / sizeof(Real);
    static constexpr int ELEMENTS = std::max(Side * LINE_PITCH, Depth *TERM_PITCH);

    static DEVICE int place(bool along_terms, int line, int term) {
        return line * (along_terms ? LINE_PITCH : 1) + term * (along_terms ? 1 : TERM_PITCH);
    }
};

// A matrix with strides. Its lines are the rows of a, or the columns of b.
template <class Real> struct strided_factor {
    static constexpr int VECTOR = 16 / sizeof(Real);
    const Real *data;
    int64_t lines, line_stride, term_stride;
    bool along_terms;

    // A thread copies 16 bytes from each of a few runs. A run is a line, or one term of all lines.
    template <int Side, int Depth, int Threads> struct reader {
        const Real *next;
        int run, first, lines_left;
        bool in_vectors;

        static DEVICE int threads_in_run(const strided_factor &factor) {
            return (factor.along_terms ? Depth : Side) / VECTOR;
        }
        static DEVICE int64_t step(const strided_factor &factor) {
            return factor.along_terms ? factor.term_stride : factor.line_stride;
        }
        static DEVICE int64_t pitch(const strided_factor &factor) {
            return factor.along_terms ? factor.line_stride : factor.term_stride;
        }

        DEVICE reader(const strided_factor &factor, int64_t offset, int64_t first_line) {
            run = factor.along_terms ? threadIdx.x / (Depth / VECTOR) : threadIdx.x / (Side / VECTOR);
            first = (threadIdx.x - run * threads_in_run(factor)) * VECTOR;
            next = factor.data + offset + first_line * factor.line_stride + run * pitch(factor) + first * step(factor);
            lines_left = at_most(Side, factor.lines - first_line);
            in_vectors =
                step(factor) == 1 && pitch(factor) % VECTOR == 0 && reinterpret_cast<uintptr_t>(next) % 16 == 0;
        }

        // Copies a step of which `terms` exist, with zeros past the edges, and moves on.
        DEVICE void fetch(const strided_factor &factor, Real *panel, int terms) {
            using shape = panel_shape<Real, Side, Depth>;
            constexpr int PASSES = Side * Depth / VECTOR / Threads;
            int runs_in_pass = factor.along_terms ? Side / PASSES : Depth / PASSES;
            int panel_pitch = factor.along_terms ? shape::LINE_PITCH : shape::TERM_PITCH;
            int runs_left = (factor.along_terms ? lines_left : terms) - run;
            int count = min(max((factor.along_terms ? terms : lines_left) - first, 0), VECTOR);
            Real *to = panel + run * panel_pitch + first;
            const Real *from = next;
            next += Depth * factor.term_stride;
            auto each_pass = [&](auto copy) {
#pragma unroll
                for (int pass = 0; pass < PASSES; pass++)
                    copy(to + pass * runs_in_pass * panel_pitch, from + pass * (runs_in_pass * pitch(factor)),
                         pass * runs_in_pass < runs_left ? count : 0);
            };
            if (in_vectors)
                return each_pass([](Real *vector, const Real *source, int present) {
                    copy_async<16>(vector, source, sizeof(Real) * present);
                });
#pragma unroll 1
            for (int i = 0; i < VECTOR; i++, to++, from += step(factor))
                each_pass([&](Real *one, const Real *source, int present) {
                    copy_async<sizeof(Real)>(one, source, i < present ? sizeof(Real) : 0);
                });
        }
    };
};

template <class Real>
strided_factor<Real> strided_factor_of(const DLTensor *tensor, int64_t lines, int64_t line_stride,
                                       int64_t term_stride) {
    return {static_cast<const Real *>(tensor->data), lines, line_stride, term_stride,
            std::abs(term_stride) <= std::abs(line_stride) || lines == 1};
}

// The windows of a convolution. A line is a pixel of the output, and a term a channel and a place in the window.
// Offsets within the image wrap at 32 bits, so the true ones must fit in 31.
struct window_factor {
    static constexpr bool along_terms = false;
    static constexpr int LIMIT = 1 << 30; // of a padded extent

    struct axis {
        uint32_t input, stride, dilation, before, step;
        divisor output, window;
    };
    const float *data;
    int64_t pixels;
    uint32_t image_step, channel_step;
    axis h, w;

    // A warp copies a few terms of each pixel, and a lane has the same pixels throughout. The lanes work out a term
    // each.
    template <int Side, int Depth, int Threads> struct reader {
        static constexpr int PIXELS = Side / 32, TERMS = Depth / (Threads / 32);
        static_assert(TERMS <= 32);
        const float *group;
        uint32_t top[PIXELS], left[PIXELS], corner[PIXELS];
        uint32_t first_term = 0;

        DEVICE reader(const window_factor &factor, int64_t offset, int64_t first_pixel) : group(factor.data + offset) {
#pragma unroll
            for (int i = 0; i < PIXELS; i++) {
                // A pixel past the last is never stored, so it may repeat that one.
                division x =
                    factor.w.output.divide(smaller(first_pixel + 32 * i + threadIdx.x % 32, factor.pixels - 1));
                division y = factor.h.output.divide(x.quotient);
                top[i] = y.remainder * factor.h.stride - factor.h.before;
                left[i] = x.remainder * factor.w.stride - factor.w.before;
                corner[i] = y.quotient * factor.image_step + top[i] * factor.h.step + left[i] * factor.w.step;
            }
        }

        DEVICE void fetch(const window_factor &factor, float *panel, int terms) {
            int first = threadIdx.x / 32 * TERMS, own = first + threadIdx.x % TERMS;
            division column = factor.w.window.divide(first_term + own), row = factor.h.window.divide(column.quotient);
            first_term += Depth;
            uint32_t own_y = own < terms ? row.remainder * factor.h.dilation : LIMIT;
            uint32_t own_x = column.remainder * factor.w.dilation;
            uint32_t own_offset = row.quotient * factor.channel_step + own_y * factor.h.step + own_x * factor.w.step;
#pragma unroll
            for (int term = 0; term < TERMS; term++) {
                uint32_t y = __shfl_sync(~0U, own_y, term), x = __shfl_sync(~0U, own_x, term);
                uint32_t offset = __shfl_sync(~0U, own_offset, term);
#pragma unroll
                for (int i = 0; i < PIXELS; i++) {
                    bool inside = top[i] + y < factor.h.input && left[i] + x < factor.w.input;
                    copy_async<4>(
                        panel + panel_shape<float, Side, Depth>::place(false, 32 * i + threadIdx.x % 32, first + term),
                        group + static_cast<int32_t>(corner[i] + offset), inside ? 4 : 0);
                }
            }
        }
    };
};

#endif

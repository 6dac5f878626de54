// cast. The usual floats of 32 bits and less go through f32, which holds each of them exactly. The other pairs of
// dtypes go through 64 bits.
#include "any_cast.h"
#include "ops.h"
#include "sweep.h"
#include "view.h"

namespace {

constexpr int WIDTH = 4;

// The bits of doubles, or 64-bit integers.
struct widened {
    uint64_t bits[WIDTH];
};

struct conversion : dtype_pair {
    void *out;
    const void *x; // NULL when every element is `constant`
    double constant;
};

__global__ void __launch_bounds__(BLOCK) cast_kernel(sweep<2, WIDTH> plan, conversion cast) {
    plan.run(
        [&](const span<2> &where) {
            uint64_t constant = f64::narrow(cast.constant);
            widened values = {{constant, constant, constant, constant}};
            if (cast.x)
                with_first_format(cast.from, [&](auto format) {
                    using Format = decltype(format);
                    auto loaded = plan.load(static_cast<const typename Format::bits *>(cast.x), 1, where);
#pragma unroll
                    for (int i = 0; i < WIDTH; i++)
                        values.bits[i] = widen<Format>(loaded.get(i));
                });
            return values;
        },
        [&](const span<2> &where, widened values) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++)
                values.bits[i] = change_kind(cast, values.bits[i]);
            with_first_format(cast.to, [&](auto format) {
                using Format = decltype(format);
                plan.store(static_cast<typename Format::bits *>(cast.out), where,
                           pack_of<Format, WIDTH>([&](int i) { return towards<Format>(values.bits[i]); }));
            });
        });
}

// For the later dtypes. A thread has two neighbours in the output, which may share a byte.
__global__ void __launch_bounds__(BLOCK) cast_codes_kernel(device_nest<2> nest, conversion cast) {
    for (int64_t first = 2 * thread_in_grid(); first < nest.count; first += 2 * threads_in_grid())
        for (int64_t i = first; i < smaller(first + 2, nest.count); i++) {
            offsets<2> at = nest.locate(i);
            uint64_t bits = 0;
            with_any_format(cast.from, [&](auto format) {
                bits = widen<decltype(format)>(load_bits<decltype(format)>(cast.x, at.of[1]));
            });
            bits = change_kind(cast, bits);
            with_any_format(cast.to, [&](auto format) {
                using Format = decltype(format);
                store_bits<Format>(cast.out, at.of[0], Format::narrow(towards<Format>(bits)));
            });
        }
}

// The wider side moves in whole vectors.
template <class To, class From> constexpr int float_width = std::min(full_width<To>, full_width<From>);

template <class To, class From, int width = float_width<To, From>>
__global__ void __launch_bounds__(BLOCK) cast_floats_kernel(sweep<2, width> plan, conversion cast) {
    plan.run([&](const span<2> &where) { return plan.load(static_cast<const From *>(cast.x), 1, where); },
             [&](const span<2> &where, const pack<From, width> &loaded) {
                 plan.store(static_cast<To *>(cast.out), where,
                            narrow_lanes<To>(cast.to, widen_pack(cast.from, loaded)));
             });
}

// False for a pair of dtypes that it does not take.
bool cast_floats(void *stream, const loop_nest &nest, const conversion &cast) {
    bool is_taken = false;
    with_format<f32, f16, bf16, e4m3, e5m2>(cast.to, [&](auto to) {
        with_format<f32, f16, bf16, e4m3, e5m2>(cast.from, [&](auto from) {
            using To = typename decltype(to)::bits;
            using From = typename decltype(from)::bits;
            if constexpr (sizeof(To) != sizeof(From) || sizeof(To) == 2) {
                auto plan = sweep_of<2, float_width<To, From>>(nest, cast.out, sizeof(To));
                launch(stream, cast_floats_kernel<To, From>, grid_of(plan.blocks), BLOCK, plan, cast);
                is_taken = true;
            }
        });
    });
    return is_taken;
}

void launch_cast(void *stream, const view &to, const view &from, double constant) {
    conversion cast = {dtype_pair_of(to.dtype, from.dtype), to.data, from.data, constant};
    loop_nest nest = nest_of_views(to, from);
    if (nest_count(&nest) == 0 || cast_floats(stream, nest, cast))
        return;
    if (std::max(to.dtype, from.dtype) >= ASSAY_DTYPE_COUNT) {
        launch(stream, cast_codes_kernel, grid_of(divide_up(nest_count(&nest), 2 * BLOCK)), BLOCK,
               device_nest_of<2>(nest), cast);
        return;
    }
    auto plan = sweep_of<2, WIDTH>(nest, to.data, to.element_bytes());
    launch(stream, cast_kernel, grid_of(plan.blocks), BLOCK, plan, cast);
}

} // namespace

void cast_view(void *stream, const view &to, const view &from) {
    // A copy would not make 0 or 1 of a bool, nor move elements of 4 bits.
    if (to.dtype == from.dtype && to.dtype != ASSAY_BOOL && to.dtype < ASSAY_DTYPE_COUNT)
        return copy_view(stream, to, from);
    launch_cast(stream, to, from, 0);
}

void fill_view(void *stream, const view &to, double value) {
    launch_cast(stream, to, view{nullptr, ASSAY_F64}, value);
}

assay_status run_cast(const assay_call *call, assay_error *error) {
    cast_view(call->stream, view_of(call->outputs[0]), view_of(call->inputs[0]));
    return launch_status(call, error);
}

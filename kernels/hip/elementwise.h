// The kernels of the unary and binary ops. A family of ops shares one kernel and branches once per pack.
//
// A family's `apply(each)` picks its op and returns `each(f)`, where f computes one element.
#ifndef KERNELS_HIP_ELEMENTWISE_H
#define KERNELS_HIP_ELEMENTWISE_H

#include "ops.h"
#include "sweep.h"

template <class Format, class Family, class Bits = typename Format::bits>
__global__ void __launch_bounds__(BLOCK)
    unary_kernel(Family family, sweep<2, full_width<Bits>> plan, Bits *out, const Bits *x) {
    plan.run([&](const span<2> &where) { return plan.load(x, 1, where); },
             [&](const span<2> &where, const pack<Bits> &loaded) {
                 plan.store(out, where, family.apply([&](auto f) {
                     return pack_of<Format>([&](int i) { return f(Format::widen(loaded.get(i))); });
                 }));
             });
}

template <class Format, class Family, class Bits = typename Format::bits>
__global__ void __launch_bounds__(BLOCK)
    binary_kernel(Family family, sweep<3, full_width<Bits>> plan, Bits *out, const Bits *a, const Bits *b) {
    struct pair {
        pack<Bits> a, b;
    };
    plan.run(
        [&](const span<3> &where) {
            return pair{plan.load(a, 1, where), plan.load(b, 2, where)};
        },
        [&](const span<3> &where, const pair &loaded) {
            plan.store(out, where, family.apply([&](auto f) {
                return pack_of<Format>(
                    [&](int i) { return f(Format::widen(loaded.a.get(i)), Format::widen(loaded.b.get(i))); });
            }));
        });
}

template <class Format, class Family> void launch_unary(const assay_call *call, Family family) {
    using bits = typename Format::bits;
    auto plan = elementwise_sweep<2, full_width<bits>>(call);
    launch(call->stream, unary_kernel<Format, Family>, grid_of(plan.blocks), BLOCK, family, plan,
           data_of<bits>(call->outputs[0]), data_of<bits>(call->inputs[0]));
}

template <class Format, class Family> void launch_binary(const assay_call *call, Family family) {
    using bits = typename Format::bits;
    auto plan = elementwise_sweep<3, full_width<bits>>(call);
    launch(call->stream, binary_kernel<Format, Family>, grid_of(plan.blocks), BLOCK, family, plan,
           data_of<bits>(call->outputs[0]), data_of<bits>(call->inputs[0]), data_of<bits>(call->inputs[1]));
}

#endif

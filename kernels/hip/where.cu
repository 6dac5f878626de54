// where, by element size.
#include "ops.h"
#include "sweep.h"

namespace {

template <class Bits, int width = full_width<Bits>>
__global__ void __launch_bounds__(BLOCK)
    where_kernel(sweep<4, width> plan, Bits *out, const uint8_t *condition, const Bits *a, const Bits *b) {
    struct choice {
        pack<uint8_t, width> condition;
        pack<Bits> a, b;
    };
    plan.run(
        [&](const span<4> &where) {
            return choice{plan.load(condition, 1, where), plan.load(a, 2, where), plan.load(b, 3, where)};
        },
        [&](const span<4> &where, const choice &loaded) {
            pack<Bits> chosen = {};
#pragma unroll
            for (int i = 0; i < width; i++) {
                Bits if_true = loaded.a.get(i), if_false = loaded.b.get(i);
                chosen.put(i, loaded.condition.get(i) ? if_true : if_false);
            }
            plan.store(out, where, chosen);
        });
}

} // namespace

assay_status run_where(const assay_call *call, assay_error *error) {
    with_bits(assay_element_bytes(call->outputs[0]), [&](auto zero) {
        using bits = decltype(zero);
        auto plan = elementwise_sweep<4, full_width<bits>>(call);
        launch(call->stream, where_kernel<bits>, grid_of(plan.blocks), BLOCK, plan, data_of<bits>(call->outputs[0]),
               data_of<uint8_t>(call->inputs[0]), data_of<bits>(call->inputs[1]), data_of<bits>(call->inputs[2]));
    });
    return launch_status(call, error);
}

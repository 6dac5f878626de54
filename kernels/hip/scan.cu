// cumsum, in one pass. A block scans one chunk in its registers, and gets the sum of the earlier ones from their
// blocks. It always adds the same numbers: the totals of a window of chunks, and the sum of all before that window. So
// the result does not depend on which block is first. Blocks take their chunks by ticket, so those that they wait for
// have started.
#include "mailbox.h"
#include "ops.h"
#include "read_ahead.h"
#include "row_part.h"

namespace {

enum { X, OUT };
enum { OWN_TOTAL, EARLIER_TOTAL, BOXES_OF_A_CHUNK };

// The sum of a row's chunks before the one at `turn`. Each member waits for one number. The whole block must call it.
template <class Part, class Wide>
DEVICE Wide earlier_chunks(const Part &row, int64_t turn, Wide total, mailboxes<Wide> boxes) {
    const row_teams &team = row.plan.team;
    auto box = [&](int64_t of_turn, int which) -> mailbox<Wide> & {
        return boxes[(row.number * BOXES_OF_A_CHUNK + which) * row.plan.chunks + of_turn];
    };
    if (row.leads())
        box(turn, OWN_TOTAL).post(total);
    bool is_last = team.member() == team.size - 1;
    int64_t source = is_last ? turn - team.member() : turn - team.member() - 1;
    sums<Wide, 1> term = {};
    if (row.is_there() && source >= 0)
        term.of[0] = box(source, is_last ? EARLIER_TOTAL : OWN_TOTAL).await();
    Wide earlier = team.sum(term).of[0];
    if (row.leads())
        box(turn, EARLIER_TOTAL).post(earlier);
    return earlier;
}

// The running sums of a pack, from `before` on.
template <class Part, bool reverse>
DEVICE typename Part::row_pack scanned(const typename Part::values &x, int slot, typename Part::wide before,
                                       bool exclusive) {
    typename Part::wide running[Part::width + 1] = {before};
    auto turn_of = [](int i) { return reverse ? Part::width - 1 - i : i; };
#pragma unroll
    for (int i = 0; i < Part::width; i++)
        running[i + 1] = plus(running[i], x(slot, turn_of(i)));
    return pack_of<typename Part::format, Part::width>(
        [&](int i) { return exclusive ? running[turn_of(i)] : running[turn_of(i) + 1]; });
}

// Neighbouring tickets have different rows, so that a block seldom has to wait.
template <class Part, class Wide = typename Part::wide>
__global__ void __launch_bounds__(LARGEST_BLOCK)
    cumsum_kernel(int64_t first_item, row_plan plan, divisor blocks, read_ahead ahead, bool exclusive, bool reverse,
                  mailboxes<Wide> boxes) {
    int64_t item = plan.chunks > 1 ? boxes.take_ticket() : first_item + blockIdx.x;
    auto [turn, block] = plan.chunks > 1 ? blocks.divide(item) : division{0, item};
    Part row(plan, plan.team.number(block), reverse ? plan.chunks - 1 - turn : turn);
    auto x = row.load(X);
    sums<Wide, Part::slots> of_packs = {};
    row.each([&](int slot, int i) { of_packs.of[slot] = plus(of_packs.of[slot], x(slot, i)); });
    prefix<sums<Wide, Part::slots>> of_slots = plan.team.scan_group(of_packs, reverse);
    sums<Wide, 1> of_group = {};
    auto add_slot = [&](int slot) {
        of_slots.before.of[slot] = plus(of_group.of[0], of_slots.before.of[slot]);
        of_group.of[0] = plus(of_group.of[0], of_slots.total.of[slot]);
    };
#pragma unroll
    for (int slot = 0; slot < Part::slots; slot++)
        reverse ? add_slot(Part::slots - 1 - slot) : add_slot(slot);
    prefix<sums<Wide, 1>> of_groups = plan.team.scan_groups(of_group, reverse);
    Wide earlier = of_groups.before.of[0];
    if (plan.chunks > 1) {
        ahead.at(item);
        earlier = plus(earlier, earlier_chunks(row, turn, of_groups.total.of[0], boxes));
    }
    row.each_slot([&](int slot) {
        Wide before = plus(earlier, of_slots.before.of[slot]);
        x.packs[slot] = reverse ? scanned<Part, true>(x, slot, before, exclusive)
                                : scanned<Part, false>(x, slot, before, exclusive);
    });
    row.store(OUT, x);
}

template <class Part> struct cumsum_job {
    using boxes = mailboxes<typename Part::wide>;

    const assay_call *call;
    row_plan plan;

    int64_t count_boxes() const { return plan.rows.count * plan.chunks * BOXES_OF_A_CHUNK; }
    size_t workspace_bytes() const { return plan.chunks > 1 ? boxes::bytes(count_boxes()) : 0; }

    void run() const {
        int64_t items = plan.blocks * plan.chunks;
        bool exclusive = assay_integer_of(call, "exclusive", 0), reverse = assay_integer_of(call, "reverse", 0);
        // Only then do the tickets go through memory in order.
        bool reads_ahead = plan.rows.count == 1 && !reverse;
        launch_items(call, cumsum_kernel<Part>, items, plan.team.block(), plan, divisor_of(plan.blocks),
                     reads_ahead ? read_ahead_of(call, call->inputs[0], items) : read_ahead{}, exclusive, reverse,
                     plan.chunks > 1 ? boxes::emptied(call, count_boxes()) : boxes{});
    }
};

void take_step(row_step step) {
    const assay_call *call = step.call;
    if (assay_element_count(call->inputs[0]) == 0)
        return;
    row_layout layout = row_layout_of(assay_axis_of(call), {call->inputs[0], call->outputs[0]}, ~0U);
    // The blocks of a long row wait for each other. Small ones wait less, but only many rows keep them busy.
    constexpr int MANY_ROWS = 16;
    bool is_small = nest_count(&layout.rows) >= MANY_ROWS && !layout.is_interleaved();
    block_limits limits = {2 * BLOCK, is_small ? SMALLEST_BLOCK : BLOCK, 0};
    with_number(call->dtype, [&](auto format) {
        with_part<decltype(format), 6, row_access::ragged>(layout, [&](auto part) {
            using Part = typename decltype(part)::type;
            step.take(cumsum_job<Part>{call, row_plan_of<Part>(call, layout, limits)});
        });
    });
}

} // namespace

assay_status prepare_cumsum(const assay_call *call, assay_plan *prepared, assay_error *) {
    take_step({call, prepared});
    return ASSAY_OK;
}

assay_status run_cumsum(const assay_call *call, assay_error *error) {
    take_step({call, nullptr});
    return launch_status(call, error);
}

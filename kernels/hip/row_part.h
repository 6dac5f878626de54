// One member's part of a chunk, and how it moves between memory and registers.
#ifndef KERNELS_HIP_ROW_PART_H
#define KERNELS_HIP_ROW_PART_H

#include "row_plan.h"

// Past the last row a member has no elements, but still meets its block at the barriers.
template <class Format, row_access ACCESS, int SLOTS> struct row_part {
    using format = Format;
    using bits = typename Format::bits;
    using wide = typename Format::wide;
    static constexpr row_access access = ACCESS;
    static constexpr int width = access == row_access::scalars ? 1 : full_width<bits>, most_slots = SLOTS;
    using row_pack = pack<bits, width>;
    // A pack has so many rows, and so many positions of each. Its element i is of the row i % rows.
    static constexpr int rows = access == row_access::across ? width : 1, pack_length = width / rows;

    // A ragged row has two more slots, of one element each. The team's first group has the elements before the row's
    // vectors in its first slot, and the last group has those after them in its last.
    static constexpr int edge = access == row_access::ragged, slots = SLOTS + 2 * edge;

    // The elements stay as they were stored, which for 16 bits takes half the registers.
    struct values {
        row_pack packs[slots];

        DEVICE wide operator()(int slot, int i) const { return Format::widen(packs[slot].get(i)); }
    };

    const row_plan &plan;
    int64_t number;
    row_start start;
    int64_t first; // the position of its first pack
    int end;       // of its packs, counted from there
    int count;     // of the whole chunk's elements, without the edges
    bool has_head = false, has_tail = false;

    DEVICE row_part(const row_plan &of_plan, int64_t row, int64_t chunk)
        : plan(of_plan), number(row), start(plan.rows.locate(is_there() ? number : 0)) {
        move_to(chunk);
    }

    static DEVICE int head_length(const row_start &of_row) {
        return edge ? static_cast<int>(-of_row.of[0] & (width - 1)) : 0;
    }

    static DEVICE int64_t tail_position(const row_plan &plan, const row_start &of_row) {
        return edge ? plan.length - ((plan.length - head_length(of_row)) & (width - 1)) : plan.length;
    }

    DEVICE void move_to(int64_t chunk) {
        const row_teams &team = plan.team;
        int64_t origin = head_length(start) + chunk * plan.chunk_length, tail = tail_position(plan, start);
        int before_group = team.group() * plan.group_length, in_group = team.in_group() * pack_length;
        count = is_there() ? at_most(plan.chunk_length, tail - origin) : 0;
        first = origin + (before_group + in_group);
        end = smaller(count - before_group, plan.group_length) - in_group;
        if (edge && plan.is_ragged && is_there()) {
            has_head = chunk == 0 && team.member() < head_length(start);
            has_tail =
                chunk == plan.chunks - 1 && team.group() == team.groups - 1 && team.in_group() < plan.length - tail;
        }
    }

    DEVICE bool is_there() const { return number < plan.rows.count; }
    DEVICE bool leads() const { return is_there() && plan.team.member() == 0; }
    static DEVICE bool is_edge(int slot) { return slot < edge || slot >= edge + SLOTS; }
    static DEVICE int width_of(int slot) { return is_edge(slot) ? 1 : width; }
    DEVICE int offset(int slot) const { return (slot - edge) * plan.slot_length; }

    DEVICE bool has(int slot) const { return !is_edge(slot) ? offset(slot) < end : slot == 0 ? has_head : has_tail; }

    DEVICE int64_t position(int slot) const {
        if (is_edge(slot))
            return plan.team.in_group() + (slot == 0 ? 0 : tail_position(plan, start));
        return first + offset(slot);
    }

    template <class Other = Format> DEVICE line<Other> of(int operand) const {
        return plan.line_at<Other>(start, operand);
    }

    template <class Action> DEVICE void each_slot(Action action) const {
        if (has_head)
            action(0);
#pragma unroll
        for (int slot = edge; slot < edge + SLOTS; slot++) {
            if (!has(slot))
                break;
            action(slot);
        }
        if (has_tail)
            action(slots - 1);
    }

    template <class Action> DEVICE void each(Action action) const {
        each_slot([&](int slot) {
#pragma unroll
            for (int i = 0; i < width; i++)
                if (i < width_of(slot))
                    action(slot, i);
        });
    }

    // Calls `action(slot, width)` for empty slots too, with the width as a type. That saves the branches, into which
    // the compiler would move the loads, to wait for each in turn.
    template <class Action> static DEVICE void every_slot(Action action) {
        if constexpr (edge)
            action(0, std::integral_constant<int, 1>{});
#pragma unroll
        for (int slot = edge; slot < edge + SLOTS; slot++)
            action(slot, std::integral_constant<int, width>{});
        if constexpr (edge)
            action(slots - 1, std::integral_constant<int, 1>{});
    }

    // Gives each place the value `element(slot, i)`, rounded.
    template <class Element> DEVICE void assign(values &to, Element element) const {
        each_slot([&](int slot) {
            to.packs[slot] = pack_of<Format, width>([&](int i) { return i < width_of(slot) ? element(slot, i) : 0; });
        });
    }

    static DEVICE values all(wide value) {
        values made;
#pragma unroll
        for (row_pack &each : made.packs)
            each = row_pack::gather(nullptr, 0, 0, Format::narrow(value));
        return made;
    }

    // An empty slot gets `filler`.
    DEVICE values load(line<Format> from, wide filler = 0) const {
        values loaded = all(filler);
        each_address(from, [&](int slot, const bits *address) {
            if (is_edge(slot))
                loaded.packs[slot] = row_pack::gather(address, 0, 1, Format::narrow(filler));
            else
                loaded.packs[slot] = *aligned_as<row_pack>(address);
        });
        return loaded;
    }

    DEVICE void store(line<Format> to, const values &stored) const {
        each_address(to, [&](int slot, bits *address) {
            if (width_of(slot) == 1)
                *address = stored.packs[slot].get(0);
            else if constexpr (width > 1)
                stored.packs[slot].store_whole(address);
        });
    }

    DEVICE values load(int operand, wide filler = 0) const {
        return load(of(operand), filler);
    }

    DEVICE values load_or(line<Format> optional, wide absent) const {
        return optional.data ? load(optional) : all(absent);
    }

    DEVICE void store(int operand, const values &given) const {
        store(of(operand), given);
    }

  private:
    template <class Move> DEVICE void each_address(line<Format> tensor, Move move) const {
        bits *own = tensor.data + first * (pack_length > 1 ? 1 : tensor.step);
        int64_t strided = 0;
#pragma unroll
        for (int slot = 0; slot < slots; slot++, strided += plan.slot_length * tensor.step) {
            if (!has(slot))
                continue;
            if (is_edge(slot))
                move(slot, tensor.data + position(slot));
            else
                move(slot, pack_length > 1 ? own + offset(slot) : own + strided);
        }
    }
};

// Either step of a kernel's record. A job has `workspace_bytes` and `run`.
struct row_step {
    const assay_call *call;
    assay_plan *prepared; // NULL when it runs

    template <class Job> void take(const Job &job) const {
        if (prepared)
            prepared->workspace_bytes = job.workspace_bytes();
        else
            job.run();
    }
};

template <class Type> struct tag { using type = Type; };

// Calls `action` with the tag of the part that has the first of the accesses that the layout allows, or else scalars.
// Elements of 8 bytes are wide enough as scalars.
template <class Format, int SLOTS, row_access... ACCESSES, class Action>
void with_part(const row_layout &layout, Action action) {
    constexpr bool is_narrow = sizeof(typename Format::bits) < 8;
    if constexpr (is_narrow) {
        auto attempt = [&](auto part) {
            bool is_allowed = layout.allows(decltype(part)::type::access);
            if (is_allowed)
                action(part);
            return is_allowed;
        };
        if (layout.is_aligned() && (attempt(tag<row_part<Format, ACCESSES, SLOTS>>{}) || ...))
            return;
    }
    action(tag<row_part<Format, row_access::scalars, is_narrow ? 2 * SLOTS : SLOTS>>{});
}

#endif

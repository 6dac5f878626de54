// Teams whose size is fitted to a row's length, and the block that they make up. Where rows lie closer together in
// memory than their elements, the teams are interleaved, so that neighbouring threads have neighbouring rows.
#ifndef KERNELS_HIP_ROW_TEAMS_H
#define KERNELS_HIP_ROW_TEAMS_H

#include "team.h"

constexpr int SMALLEST_BLOCK = 128, LARGEST_BLOCK = 1024, LARGEST_INTERLEAVED_BLOCK = 512;

template <class Value> struct prefix { Value before, total; };

struct row_teams {
    int size, in_block;
    bool is_interleaved;
    // A group is the members that lie in one wave, `spacing` lanes apart.
    int log_group_size, groups, spacing;

    dim3 block() const { return is_interleaved ? dim3(in_block, size) : dim3(size, in_block); }
    __host__ DEVICE int group_size() const { return 1 << log_group_size; }
    DEVICE int member() const { return is_interleaved ? threadIdx.y : threadIdx.x; }
    DEVICE int group() const { return member() >> log_group_size; }
    DEVICE int in_group() const { return member() & (group_size() - 1); }
    DEVICE int place() const { return is_interleaved ? threadIdx.x : threadIdx.y; }
    DEVICE int64_t number(int64_t block) const { return block * in_block + place(); }

    // Gives every member the team's values merged, in a fixed order. The whole block must call it, as all that follow.
    template <class Value, class Merge> DEVICE Value reduce(Value value, Value neutral, Merge merge) const {
        value = reduce_group(value, merge);
        return groups == 1 ? value : merge_list(of_groups(value), groups, neutral, merge);
    }

    // The same for `count` values that lie `in_block` apart.
    template <class Value, class Merge>
    DEVICE Value merge_list(const Value *list, int count, Value neutral, Merge merge) const {
        Value value = in_group() < count ? list[in_group() * in_block] : neutral;
#pragma unroll 1
        for (int each = in_group() + group_size(); each < count; each += group_size())
            value = merge(value, list[each * in_block]);
        return reduce_group(value, merge);
    }

    template <class Value> DEVICE Value sum(Value own) const {
        return reduce(own, Value{}, [](Value a, Value b) { return a + b; });
    }

    // The sums over the earlier members of the group, or with `reverse` the later ones, and over all of them.
    template <class Value> DEVICE prefix<Value> scan_group(Value own, bool reverse) const {
        prefix<Value> made = {{}, own};
#pragma unroll 1
        for (int distance = 1; distance < group_size(); distance *= 2) {
            Value other = exchange(made.total, distance * spacing);
            if (((member() & distance) != 0) != reverse)
                made.before = made.before + other;
            made.total = made.total + other;
        }
        return made;
    }

    // The same over the groups, each of which gives its total.
    template <class Value> DEVICE prefix<Value> scan_groups(Value of_group, bool reverse) const {
        if (groups == 1)
            return {{}, of_group};
        const Value *totals = of_groups(of_group);
        prefix<Value> made = {};
#pragma unroll 4
        for (int each = 0; each < groups; each++) {
            Value other = totals[each * in_block];
            if (reverse ? each > group() : each < group())
                made.before = made.before + other;
            made.total = made.total + other;
        }
        return made;
    }

  private:
    // Gives the value of each group's first member, `in_block` apart.
    template <class Value> DEVICE const Value *of_groups(Value value) const {
        Value *shared = block_shared<Value[LARGEST_INTERLEAVED_BLOCK]>() + place();
        __syncthreads();
        if (in_group() == 0)
            shared[group() * in_block] = value;
        __syncthreads();
        return shared;
    }

    template <class Value, class Merge> DEVICE Value reduce_group(Value value, Merge merge) const {
        if (sizeof(Value) <= 2 * sizeof(float) && group_size() == wave_size()) {
#pragma unroll
            for (int lanes = 1; lanes < wave_size(); lanes *= 2)
                value = merge(value, exchange(value, lanes));
            return value;
        }
#pragma unroll 1
        for (int lanes = spacing; lanes < spacing << log_group_size; lanes *= 2)
            value = merge(value, exchange(value, lanes));
        return value;
    }
};

// Several sums that a team takes at once.
template <class Wide, int count> struct sums {
    Wide of[count];

    DEVICE sums operator+(const sums &other) const {
        sums both;
#pragma unroll
        for (int i = 0; i < count; i++)
            both.of[i] = plus(of[i], other.of[i]);
        return both;
    }
};

inline int power_of_two_from(int least) {
    int power = 1;
    while (power < least)
        power *= 2;
    return power;
}

// The smallest teams with that many members that make whole waves. At least `abreast` of them are interleaved, if that
// power of two is above 1.
inline row_teams row_teams_of(const assay_call *call, int members, int abreast) {
    int wave = call->device->wave_size, rounded = power_of_two_from(members);
    row_teams made = {};
    made.is_interleaved = abreast > 1;
    made.in_block = std::max(abreast, SMALLEST_BLOCK / rounded);
    made.spacing = made.is_interleaved ? made.in_block : 1;
    made.log_group_size = __builtin_ctz(std::clamp(wave / made.spacing, 1, rounded));
    made.groups = static_cast<int>(divide_up(members, made.group_size()));
    made.size = made.groups * made.group_size();
    return made;
}

#endif

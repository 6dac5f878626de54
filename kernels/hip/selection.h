// How one block selects the best of many entries, and puts them in order.
#ifndef KERNELS_HIP_SELECTION_H
#define KERNELS_HIP_SELECTION_H

#include "row_teams.h"

constexpr int SELECTORS = BLOCK, DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS;
static_assert(DIGITS == SELECTORS);

template <class Key> struct entry {
    Key key;
    int64_t position; // negative where there is no element

    DEVICE bool precedes(entry other) const {
        return (key > other.key) | ((key == other.key) & (position < other.position));
    }
};

// Calls `action` on the block's entries `entry_at(i)`, several of which are loaded at a time.
template <class EntryAt, class Action> DEVICE void each_entry(int64_t count, EntryAt entry_at, Action action) {
    constexpr int LOADS = 8;
#pragma unroll 1
    for (int64_t first = threadIdx.x; first < count; first += LOADS * SELECTORS) {
        decltype(entry_at(0)) loaded[LOADS];
#pragma unroll
        for (int load = 0; load < LOADS; load++)
            loaded[load] = entry_at(smaller(first + load * SELECTORS, count - 1));
#pragma unroll
        for (int load = 0; load < LOADS; load++)
            if (first + load * SELECTORS < count && loaded[load].position >= 0)
                action(loaded[load]);
    }
}

// The bits that positions below `count` need, in whole digits.
inline int whole_digits_for(int64_t count) {
    int bits = 0;
    while ((count - 1) >> bits > 0)
        bits += DIGIT_BITS;
    return bits;
}

// Puts the k best entries into `best`, in any order, and returns an entry that no other reaches. Each pass settles a
// digit of the worst of them, first of its key and then of its position, until all the entries that share those digits
// are wanted. The whole block must call it.
template <class Key, class EntryAt>
DEVICE entry<Key> select(const row_teams &block, int64_t count, EntryAt entry_at, int position_bits, int64_t k,
                         entry<Key> *best) {
    struct tally {
        unsigned of_digit[DIGITS], digit, wanted, ties, written;
    };
    auto &shared = block_shared<tally>();
    constexpr int KEY_BITS = 8 * sizeof(Key);
    entry<Key> worst = {0, (int64_t{1} << position_bits) - 1};
    auto wanted = static_cast<unsigned>(k);
    for (int shift = KEY_BITS + position_bits - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        bool is_of_key = shift >= position_bits;
        shared.of_digit[threadIdx.x] = 0;
        __syncthreads();
        each_entry(count, entry_at, [&](entry<Key> each) {
            uint64_t digits = is_of_key ? (each.key ^ worst.key) >> (shift - position_bits)
                                        : (each.position ^ worst.position) >> shift;
            if (digits < DIGITS && (is_of_key || each.key == worst.key))
                atomicAdd(&shared.of_digit[digits], 1U);
        });
        __syncthreads();
        unsigned ties = shared.of_digit[threadIdx.x];
        prefix<unsigned> in_wave = block.scan_group(ties, true);
        unsigned above = block.scan_groups(in_wave.total, true).before + in_wave.before;
        if (above < wanted && wanted <= above + ties) {
            shared.digit = threadIdx.x;
            shared.wanted = wanted - above;
            shared.ties = ties;
            shared.written = 0;
        }
        __syncthreads();
        if (is_of_key)
            worst.key |= static_cast<Key>(shared.digit) << (shift - position_bits);
        else
            worst.position -= int64_t{shared.digit} << shift;
        wanted = shared.wanted;
        if (wanted == shared.ties)
            break;
    }
    each_entry(count, entry_at, [&](entry<Key> each) {
        if (!worst.precedes(each))
            best[atomicAdd(&shared.written, 1U)] = each;
    });
    __syncthreads();
    return worst;
}

// Counts the entries whose key is at least `least`, and keeps those that `kept` has room for. The whole block must call
// it.
template <class Key, class EntryAt>
DEVICE int64_t filter(int64_t count, EntryAt entry_at, Key least, int64_t room, entry<Key> *kept) {
    auto &found = block_shared<unsigned>();
    if (threadIdx.x == 0)
        found = 0;
    __syncthreads();
    each_entry(count, entry_at, [&](entry<Key> each) {
        int64_t place = each.key >= least ? atomicAdd(&found, 1U) : room;
        if (place < room)
            kept[place] = each;
    });
    __syncthreads();
    return found;
}

// How many of the entries come before the thread's own, if it has one.
template <class Key> DEVICE int64_t rank_among(const entry<Key> *entries, int count) {
    if (static_cast<int>(threadIdx.x) >= count)
        return INT64_MAX;
    int rank = 0;
#pragma unroll 4
    for (int other = 0; other < count; other++)
        rank += entries[other].precedes(entries[threadIdx.x]);
    return rank;
}

// A bitonic sort in which every exchange goes the same way, so that the count need not be a power of two.
template <class Key> DEVICE void sort(entry<Key> *entries, int64_t count) {
    for (int64_t half = 1; half < count; half *= 2)
        for (int64_t distance = half; distance > 0; distance /= 2) {
            for (int64_t i = threadIdx.x; i < count; i += SELECTORS) {
                int64_t other = i ^ (distance == half ? 2 * half - 1 : distance);
                if (i < other && other < count && entries[other].precedes(entries[i])) {
                    entry<Key> moved = entries[i];
                    entries[i] = entries[other];
                    entries[other] = moved;
                }
            }
            __syncthreads();
        }
}

#endif

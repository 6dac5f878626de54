// Values that the blocks of one launch hand to each other through the workspace.
#ifndef KERNELS_HIP_MAILBOX_H
#define KERNELS_HIP_MAILBOX_H

#include "nest.h"

// Each 32 bits of the value are stored together with a flag that says they have come, so no fence is needed.
template <class Value> struct mailbox {
    static constexpr int WORDS = sizeof(Value) / sizeof(uint32_t);
    static constexpr uint64_t POSTED = uint64_t{1} << 32;
    struct in_words {
        uint32_t words[WORDS];
    };
    volatile uint64_t flagged[WORDS];

    DEVICE void post(Value value) {
        in_words posted = same_bits<in_words>(value);
#pragma unroll
        for (int i = 0; i < WORDS; i++)
            flagged[i] = POSTED | posted.words[i];
    }

    DEVICE Value await() const {
        in_words received;
        uint64_t flags;
        do {
            flags = POSTED;
#pragma unroll
            for (int i = 0; i < WORDS; i++) {
                uint64_t word = flagged[i];
                received.words[i] = static_cast<uint32_t>(word);
                flags &= word;
            }
        } while (!flags);
        return same_bits<Value>(received);
    }
};

template <class Word> __global__ void __launch_bounds__(BLOCK) clear_kernel(Word *words, int64_t count) {
    for (int64_t i = thread_in_grid(); i < count; i += threads_in_grid())
        words[i] = 0;
}

// The workspace holds a counter of tickets, and then the mailboxes. Blocks may start in any order, so one that waits
// for others takes its work by ticket: those with earlier tickets have then started, and the next to start get the
// next.
template <class Value> struct mailboxes {
    unsigned long long *tickets;

    static size_t bytes(int64_t count) { return sizeof *tickets + count * sizeof(mailbox<Value>); }

    static mailboxes emptied(const assay_call *call, int64_t count) {
        mailboxes made = {static_cast<unsigned long long *>(call->workspace)};
        int64_t words = bytes(count) / sizeof *tickets;
        launch(call->stream, clear_kernel<unsigned long long>, grid_of(divide_up(words, BLOCK)), BLOCK, made.tickets,
               words);
        return made;
    }

    DEVICE mailbox<Value> &operator[](int64_t i) const { return reinterpret_cast<mailbox<Value> *>(tickets + 1)[i]; }

    // The whole block must call it, once.
    DEVICE int64_t take_ticket() const {
        auto &ticket = block_shared<unsigned long long>();
        if (threadIdx.x == 0 && threadIdx.y == 0)
            ticket = atomicAdd(tickets, 1ULL);
        __syncthreads();
        return ticket;
    }
};

#endif

// Keeps the memory busy while blocks compute or wait. A launch goes through a dense input in equal items, and with each
// it asks the cache for one that comes later. That changes no result.
#ifndef KERNELS_HIP_READ_AHEAD_H
#define KERNELS_HIP_READ_AHEAD_H

#include "nest.h"
#include "pack.h"

struct read_ahead {
    const char *start;
    int64_t items;
    int item_bytes;

    DEVICE void at(int64_t item) const {
        if (item < items && threadIdx.x == 0 && threadIdx.y == 0)
            prefetch(start + item * item_bytes, item_bytes);
    }
};

// `distance` is in items. The default suits blocks that start in order and take one item each.
inline read_ahead read_ahead_of(const assay_call *call, const DLTensor *input, int64_t items, int64_t distance = 0) {
    constexpr int64_t MOST_ITEM_BYTES = 256 << 10, BYTES_FOR_A_PROCESSOR = 64 << 10;
    if (!input || items == 0 || reinterpret_cast<uintptr_t>(input->data) % VECTOR_BYTES != 0)
        return {};
    loop_nest all = nest_of_axes(input), sorted = nest_in_memory_order(&all, 0);
    int64_t bytes = nest_count(&sorted) * assay_element_bytes(input);
    int64_t item_bytes = divide_up(bytes, items * VECTOR_BYTES) * VECTOR_BYTES;
    if (sorted.rank != 1 || sorted.stride[0][0] != 1 || item_bytes > MOST_ITEM_BYTES)
        return {};
    if (distance == 0)
        distance = divide_up(call->device->processors * BYTES_FOR_A_PROCESSOR, item_bytes);
    int64_t later = bytes / item_bytes - distance;
    return later > 0 ? read_ahead{data_of<char>(input) + distance * item_bytes, later, static_cast<int>(item_bytes)}
                     : read_ahead{};
}

#endif

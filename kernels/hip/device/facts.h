// The facts of a card that its vendor's runtime gives in its own way. amd.h has the same functions for AMD.
#ifndef KERNELS_HIP_DEVICE_FACTS_H
#define KERNELS_HIP_DEVICE_FACTS_H

#ifdef __HIP__
#include "hip/device/amd.h"
#else
#include "hip/portable.h"

// Of the memory's clock.
inline int transfers_per_clock(const hipDeviceProp_t &) {
    return 2;
}

// Of the memory's bus, as the runtime reports that.
inline double share_of_card(const hipDeviceProp_t &) {
    return 1;
}

inline void describe_card(int, const hipDeviceProp_t &card, assay_device_facts *facts) {
    snprintf(facts->architecture, sizeof facts->architecture, "sm_%d%d", card.major, card.minor);
    facts->cache_bytes = card.l2CacheSize;
    char *end = stpcpy(facts->uuid, "GPU");
    for (int i = 0; i < 16; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        end += snprintf(end, 4, starts_group ? "-%02x" : "%02x", card.uuid.bytes[i] & 0xff);
    }
}

template <size_t capacity> void describe_version(int version, char (&text)[capacity]) {
    snprintf(text, capacity, "CUDA %d.%d", version / 1000, version / 10 % 100);
}

// The rate of clock_ticks().
inline double clock_hertz(int) {
    return 1e9;
}
#endif

#endif

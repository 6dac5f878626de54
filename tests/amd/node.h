// A node of simulated AMD cards, as card.h describes it. CARDS counts the devices, and PARTITIONS of them make a card.
#ifndef TESTS_AMD_NODE_H
#define TESTS_AMD_NODE_H

#include "../card/card.h"

static inline int partition_count(void) {
    return setting("PARTITIONS", 1);
}

// ARCHITECTURE chooses the model, which is an MI300X by default.
static inline const char *architecture(void) {
    const char *name = getenv("ARCHITECTURE");
    return name ? name : "gfx942";
}

#endif

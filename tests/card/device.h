// The open card, of which a process has one. Its clock is virtual: work advances it by what the work should take.
#ifndef TESTS_CARD_DEVICE_H
#define TESTS_CARD_DEVICE_H

#include "card.h"
#include <assay/plugin.h>

#define BYTES_PER_SECOND 2e12

// The amount of a fault of the open card.
double has(const char *name);
// Ends a piece of work that takes a sound card this long.
void spend(double seconds);

// Whether the cell that may be faulty is allocated, as it is only in the test of the memory.
bool holds_bad_cell(void);

extern const assay_device card_device;

#endif

// The stages that use the device. Each has a process to itself, so that a fault, a crash or a hang costs it alone.
#ifndef QUALIFY_STAGE_H
#define QUALIFY_STAGE_H

#include "qualify/rows.h"
#include "run/answer.h"

// What the supervisor asks of every stage.
typedef struct order {
    int64_t seed;
    int memory_patterns;
    double host_share; // of the free memory, on a CPU
    double duration;   // of the soak
} order;

// Their names in order, and then NULL.
const char *stage_name_at(int position);

// Runs the stage that the record is named for, and fills that in. `on_finding` is called when a row fails.
void stage_supervise(json_t *stage, const settings *settings, const order *order, void (*on_finding)(void *context),
                     void *context);

// The main function of a stage's process. Returns the exit status.
int stage_main(const char *name);

#endif

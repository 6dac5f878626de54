// The stages that use the device. Each has a process to itself, so that a fault, a crash or a hang costs it alone.
#ifndef QUALIFY_STAGE_H
#define QUALIFY_STAGE_H

#include "qualify/group.h"
#include "qualify/rows.h"
#include "worker/protocol.h"

// What the supervisor asks of every stage.
typedef struct stage_options {
    int64_t seed;
    int memory_patterns;
    double host_share;    // of the free memory, on a CPU
    double duration;      // of the soak
    int neighbours;       // the cards of the node that are under test, this one included
    bool links_are_ruled; // the policy has a floor for each link between cards
    group groups[REACH_COUNT];
} stage_options;

// Their names in order, and then NULL.
const char *stage_name_at(int position);

// The most times that a stage meets those of the node's other cards.
enum { MOST_MEETINGS = 2 };

typedef struct stage_listener {
    void (*on_news)(void *context); // when a row fails, and at each report of a soak's progress
    void (*meet)(void *context);    // returns when the other cards have come as far
    void *context;
} stage_listener;

// Runs the stage that the record is named for, and fills that in.
void stage_supervise(json_t *stage, const settings *settings, const stage_options *options,
                     const stage_listener *listener);

// The main function of a stage's process. Returns the exit status.
int stage_main(const char *name);

#endif

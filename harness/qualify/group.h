// The cards that run collectives together. They find each other through notes in the folder that their runs share.
#ifndef QUALIFY_GROUP_H
#define QUALIFY_GROUP_H

#include "run/request.h"

typedef enum reach { WITHIN_NODE, ACROSS_NODES, REACH_COUNT } reach;

// One card's place in a group. It holds no pointers, so that it can pass to the stage's process.
typedef struct group {
    path folder;     // empty where it has no others to look for
    int rank, ranks; // those of the launcher that are within the reach
    int card, cards; // of this rank
    phrase launch;
} group;

group group_of(const request *request, reach reach);
// Removes what an earlier launch has left in this card's name.
void group_clear(const group *group);
// Says that this card will not take part, or no longer does, so that none waits for it.
void group_withdraw(const group *group);
// Leaves a note, which is an object, and waits until the group is settled. The first card that takes part settles it,
// when all have left a note or after `patience` seconds, by publishing its `terms` with the notes as their `members`.
// Returns those terms, whose `own` is this card's place among the members, or NULL if it was left out.
json_t *group_settle(const group *group, json_t *note, json_t *terms, double patience);

#endif

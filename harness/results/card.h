// The short summary of one run on one card: its summary.json, and its entry in a fleet. docs/fleet.md lists the keys.
#ifndef RESULTS_CARD_H
#define RESULTS_CARD_H

#include "results/access.h"
#include "results/journal.h"

// What an entry `stands_for` when its reasons are against a node, and not one of its cards.
#define WHOLE_NODE "the node"
// And when they are against the network between the nodes.
#define WHOLE_FABRIC "the fabric"

json_t *card_new(const json_t *environment);
// Writes the summary of a run that has only begun, which is what a merge finds if the run dies. With a `problem`, it is
// that of a run that has ended with no results.
assay_status card_announce(const char *folder, const json_t *environment, const char *problem, assay_error *error);
// Adds a reason, and worsens the verdict by it. The status is a stage's: fail, error, slow or unknown.
__attribute__((format(printf, 4, 5))) void card_find_fault(json_t *card, const char *stage, const char *status,
                                                           const char *format, ...);
// The same for a whole reason, which it takes over.
void card_add_reason(json_t *card, json_t *reason);
// Leaves it accepted.
void card_clear_reasons(json_t *card);
// Below 0 if the first run started earlier.
int card_compare_times(const json_t *one, const json_t *other);
// What the run was made with and on, as an object of texts: "driver", "backend nvidia", "plugin mine.so", ...
json_t *card_facts(const json_t *card);

static inline int card_exit_status(const json_t *card) {
    return exit_status_of(json_object_get(card, "exit_status"));
}

// Also one that never finished.
static inline bool card_is_qualification(const json_t *card) {
    return json_object_get(card, "acceptance") || environment_at(card, "qualified_ms");
}

static inline const char *card_node(const json_t *card) {
    return text_at(environment_at(card, "host"), "name");
}

static inline const char *card_model(const json_t *card) {
    return text_at(device_under_test(card), "name");
}

// "accepted", "rejected" or "inconclusive"
const char *verdict_for_exit_status(int exit_status);

#endif

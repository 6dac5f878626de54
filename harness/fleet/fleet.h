// Merges the summaries of many runs into the results.json of a fleet.
#ifndef FLEET_FLEET_H
#define FLEET_FLEET_H

#include "results/card.h"

typedef struct merge {
    const char *folder; // with the runs, at any depth
    const char *out;
    const json_t *environment; // of the merge itself
    double tolerance;
    bool is_one_node;    // only the cards of the environment's `place`, which may be one rank or shard of many
    const json_t *nodes; // the names of those that must have reported, or NULL
} merge;

// Each card is a result, and `fleet` among the top-level keys has the summaries, the medians and the nodes.
assay_status fleet_merge(const merge *merge, assay_error *error);

// The steps of a merge. Each takes an array of cards, and may add cards or find fault with them.

// Reads the summaries under the folder. Those that a later launch into the same folder left behind go to `stale`.
assay_status fleet_gather(const merge *merge, json_t *cards, json_t *stale, assay_error *error);
// Ranks and shards that left nothing.
void fleet_find_missing_ranks(json_t *cards);
// Takes out the qualifications that later ones replace, and returns them.
json_t *fleet_keep_latest(json_t *cards);
// Ranks that took the same card, or shards of other cases.
void fleet_compare_ranks(const json_t *cards);
// Those of the names that left nothing.
void fleet_find_missing_nodes(json_t *cards, const json_t *nodes);
// Nodes with too few cards.
void fleet_count_cards(json_t *cards);
// Moves a reason from the sound card that found it to the card, the node or the fabric that it is against.
void fleet_blame(json_t *cards);
// Cards that were asked for less than the others. Returns the fleet's level, policy, rules, baseline and soak, or NULL
// if no run is a qualification.
json_t *fleet_settle_terms(const json_t *cards);
// Cards that are slower than the median of their model. Returns the models, with their medians.
json_t *fleet_find_outliers(json_t *cards, double tolerance);

// The cards as an object of arrays, by a key that is a string. A card whose key is NULL is left out.
json_t *fleet_group(const json_t *cards, json_t *(*key_of_card)(const json_t *card));
// The folder that its launch was given as --out.
json_t *fleet_launch_folder(const json_t *card);
json_t *fleet_node_of(const json_t *card);
bool fleet_is_one_launch(const json_t *one, const json_t *other);
// Adds an entry for what has no summary of its own.
json_t *fleet_add_entry(json_t *cards, const char *node, const char *name);
// The entry for what is against a node as a whole, which is added if there is none.
json_t *fleet_node_entry(json_t *cards, const char *node);

#endif

// Holds each card's speeds against the medians of its model.
#include "fleet/fleet.h"

#include "results/speed.h"
#include <fnmatch.h>

enum { REASONS_PER_CARD = 3 };

static json_t *model_of(const json_t *card) {
    const json_t *device = device_under_test(card);
    return device && !flag_at(device, "emulated") ? json_string(card_model(card)) : NULL;
}

// The median speed, and after it the number of cards that it is of.
static json_t *median_of(const json_t *peers, const char *name, double *values, double *noises) {
    size_t count = 0;
    const char *unit = "";
    EACH_ITEM(card, peers) {
        speed speed = speed_from_json(json_object_get(json_object_get(card, "speeds"), name));
        if (isnan(speed.value))
            continue;
        unit = speed.unit;
        values[count] = speed.value;
        noises[count++] = speed.noise;
    }
    json_t *json = count ? speed_to_json((speed){median_in(values, count), unit, median_in(noises, count)}) : NULL;
    json_array_append_new(json, json_integer((json_int_t)count));
    return json;
}

static json_t *medians_of(const json_t *peers) {
    size_t count = json_array_size(peers);
    double *room = calloc(2 * count, sizeof *room);
    json_t *medians = room ? json_object() : NULL;
    EACH_ITEM(card, medians ? peers : NULL) {
        EACH_MEMBER(entry, json_object_get(card, "speeds")) {
            if (!json_object_get(medians, entry_key))
                json_object_set_new(medians, entry_key, median_of(peers, entry_key, room, room + count));
        }
    }
    free(room);
    return medians;
}

// The work of all a node's cards is against the node, for which the first of them to be slow speaks.
static json_t *entry_for(json_t *cards, json_t *card, const char *speed) {
    if (!speed_is_shared(speed))
        return card;
    json_t *node = fleet_node_entry(cards, card_node(card));
    EACH_ITEM(reason, json_object_get(node, "reasons")) {
        if (strncmp(text_at(reason, "text"), speed, strlen(speed)) == 0)
            return NULL;
    }
    return node;
}

static void hold(json_t *cards, json_t *card, const json_t *medians, double given_tolerance) {
    int slow = 0, noisy = 0;
    EACH_MEMBER(entry, json_object_get(card, "speeds")) {
        const json_t *median = json_object_get(medians, entry_key);
        speed own = speed_from_json(entry), usual = speed_from_json(median);
        json_int_t peers = json_integer_value(json_array_get(median, 3));
        double tolerance = speed_tolerance(entry_key, given_tolerance);
        bool is_noisy = speed_is_too_noisy(own, usual, tolerance), is_slow = speed_is_too_low(own, usual, tolerance);
        // All cards time the same collective across nodes, so its median says nothing of any one.
        bool is_held = peers >= FEWEST_PEERS && fnmatch("collectives/* nodes", entry_key, 0) != 0;
        json_t *blamed = is_held && (is_noisy || is_slow) ? entry_for(cards, card, entry_key) : NULL;
        if (blamed && is_noisy && (blamed != card || noisy++ < REASONS_PER_CARD))
            card_find_fault(blamed, "fleet", "unknown", "%s is %s", entry_key, noise_phrase(own, usual).text);
        if (blamed && is_slow && (blamed != card || slow++ < REASONS_PER_CARD))
            card_find_fault(blamed, "fleet", "slow",
                            "%s is %.1f%% slower than the median of %lld cards: %.6g %s against %.6g", entry_key,
                            100 * speed_slowdown(own, usual), peers, own.value, own.unit, usual.value);
    }
    if (slow > REASONS_PER_CARD)
        card_find_fault(card, "fleet", "slow", "and %d more of its speeds are too low", slow - REASONS_PER_CARD);
}

json_t *fleet_find_outliers(json_t *cards, double tolerance) {
    json_t *groups = fleet_group(cards, model_of), *models = json_array();
    EACH_MEMBER(peers, groups) {
        json_t *medians = medians_of(peers);
        EACH_ITEM(card, peers) {
            hold(cards, card, medians, tolerance);
        }
        if (json_array_append_new(models, json_pack("{s:s,s:I,s:o}", "name", peers_key, "cards",
                                                    (json_int_t)json_array_size(peers), "medians", medians)) != 0) {
            json_decref(models);
            models = NULL;
        }
    }
    json_decref(groups);
    return models;
}

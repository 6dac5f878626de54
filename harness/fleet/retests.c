// Keeps the latest qualification of each card, and sets its earlier ones apart.
#include "fleet/fleet.h"

static const char *uuid_of(const json_t *card) {
    return text_at(device_under_test(card), "uuid");
}

static json_t *key_of_uuid(const json_t *card) {
    return *uuid_of(card) ? json_string(uuid_of(card)) : NULL;
}

static bool are_alike(const json_t *one, const json_t *other, const char *key) {
    return count_at(one, key) == count_at(other, key);
}

// Some launchers give no name to a launch, but a rank and card comes once in each.
static bool comes_after(const json_t *later, const json_t *card) {
    const json_t *first = environment_at(card, "place"), *second = environment_at(later, "place");
    bool is_repeat = are_alike(first, second, "rank") && are_alike(first, second, "card");
    return card_is_qualification(later) && !json_object_get(later, "stands_for") &&
           card_compare_times(later, card) > 0 && (is_repeat || !fleet_is_one_launch(card, later));
}

// An AMD card's partitions differ in the function of their PCI address. Once it is cut in another way, they are gone.
static bool is_partitioned_anew(const json_t *device, const json_t *successor) {
    const char *address = text_at(device, "pci_address");
    return *address && strncmp(address, text_at(successor, "pci_address"), strcspn(address, ".") + 1) == 0 &&
           !are_alike(device, successor, "processors") && strncmp(text_at(device, "architecture"), "gfx", 3) == 0;
}

// A card that has taken another's slot replaces it, as does a launch on a node that had left no result for one.
static bool replaces(const json_t *later, const json_t *card) {
    const json_t *device = device_under_test(card), *successor = device_under_test(later);
    const json_t *place = environment_at(later, "place");
    if (!comes_after(later, card))
        return false;
    if (!device)
        return *card_node(card)
                   ? place || !environment_at(card, "place")
                   : count_at(place, "ranks") >= count_at(json_object_get(card, "environment"), "ranks_due");
    const char *slot = *text_at(device, "pci_address") ? "pci_address" : "device";
    bool is_same_slot = strcmp(card_node(card), card_node(later)) == 0 &&
                        (text_is(successor, slot, text_at(device, slot)) || is_partitioned_anew(device, successor));
    bool is_same_card = *uuid_of(card) && strcmp(uuid_of(card), uuid_of(later)) == 0;
    return (is_same_card || is_same_slot) &&
           are_alike(environment_at(card, "shard"), environment_at(later, "shard"), "index");
}

static bool is_replaced_among(const json_t *card, const json_t *others) {
    EACH_ITEM(other, others) {
        if (replaces(other, card))
            return true;
    }
    return false;
}

// Its old result must not stand in for a card that has since been lost.
static void require_presence(json_t *card, const json_t *node) {
    EACH_ITEM(later, device_under_test(card) ? node : NULL) {
        const char *kind = text_at(device_under_test(later), "device"),
                   *own = text_at(device_under_test(card), "device");
        bool is_of_kind = strcspn(kind, ":") == strcspn(own, ":") && strncmp(kind, own, strcspn(own, ":")) == 0;
        if (is_of_kind && count_at(environment_at(later, "place"), "cards") && comes_after(later, card) &&
            !environment_at(later, "shard")) {
            card_find_fault(card, "run", "unknown", "a later run of all its node's cards, in %s, did not test it",
                            text_at(later, "folder"));
            return;
        }
    }
}

json_t *fleet_keep_latest(json_t *cards) {
    json_t *by_uuid = fleet_group(cards, key_of_uuid), *by_node = fleet_group(cards, fleet_node_of);
    json_t *all = json_copy(cards), *earlier = json_array();
    json_array_clear(cards);
    EACH_ITEM(card, all) {
        const json_t *neighbours = *card_node(card) ? json_object_get(by_node, card_node(card)) : all;
        if (!card_is_qualification(card)) {
            json_array_append(cards, card);
        } else if (is_replaced_among(card, json_object_get(by_uuid, uuid_of(card))) ||
                   is_replaced_among(card, neighbours)) {
            json_object_del(card, "speeds");
            json_array_append(earlier, card);
        } else {
            require_presence(card, neighbours);
            json_array_append(cards, card);
        }
    }
    json_decref(all);
    json_decref(by_uuid);
    json_decref(by_node);
    return earlier;
}

// Puts a fault down to the card, the link, the node or the fabric that has it, and not to a sound card that found it.
#include "fleet/fleet.h"

#include "core/names.h"
#include "results/reason.h"

enum { MOST_LINKED = 64 };

#define RESEAT_LINK "reseat both cards and their bridge or board, and qualify the node again"

// Of a device such as cuda or cuda:2; -1 past the limit.
static int index_of(const char *device) {
    long index = strchr(device, ':') ? strtol(strchr(device, ':') + 1, NULL, 10) : 0;
    return index >= 0 && index < MOST_LINKED ? (int)index : -1;
}

// Takes out and returns the card's reasons that have this key, and under another key this text.
static json_t *take_reasons(json_t *card, const char *key, const char *other_key, const char *text) {
    json_t *taken = json_array(), *left = json_array();
    EACH_ITEM(reason, json_object_get(card, "reasons")) {
        json_array_append(json_object_get(reason, key) && text_is(reason, other_key, text) ? taken : left, reason);
    }
    if (json_array_size(taken))
        card_clear_reasons(card);
    EACH_ITEM(reason, json_array_size(taken) ? left : NULL) {
        card_add_reason(card, json_incref(reason));
    }
    json_decref(left);
    return taken;
}

static void advise(const json_t *card, const char *action) {
    const json_t *reasons = json_object_get(card, "reasons");
    json_object_set_new(json_array_get(reasons, json_array_size(reasons) - 1), "action", json_string(action));
}

// Of one node, by the cards' indices.
typedef struct bad_links {
    json_t *cards[MOST_LINKED];
    uint64_t peers[MOST_LINKED]; // a bit for each card with which a copy went wrong, from either end
    json_t *reasons;             // an object of the first for each pair, under pair_name
} bad_links;

static phrase pair_name(int one, int other) {
    return phrase_of("%d and %d", (int)smaller(one, other), (int)larger(one, other));
}

static void gather_links(const json_t *node, const char *status, bad_links *links) {
    EACH_ITEM(card, node) {
        int own = device_under_test(card) ? index_of(text_at(device_under_test(card), "device")) : -1;
        if (own < 0)
            continue;
        links->cards[own] = card;
        json_t *taken = take_reasons(card, "peer", "status", status);
        EACH_ITEM(reason, taken) {
            int peer = index_of(text_at(reason, "peer"));
            if (peer < 0)
                continue;
            links->peers[own] |= UINT64_C(1) << peer;
            links->peers[peer] |= UINT64_C(1) << own;
            member_or_new(links->reasons, pair_name(own, peer).text,
                          json_sprintf("Card %d found: %s", own, text_at(reason, "text")));
        }
        json_decref(taken);
    }
}

// The cards with the most bad links, if that is two or more, and some card at their other ends has fewer.
static uint64_t find_culprits(const bad_links *links) {
    int most = 2;
    uint64_t culprits = 0, involved = 0;
    for (int i = 0; i < MOST_LINKED; i++)
        most = (int)larger(most, __builtin_popcountll(links->peers[i]));
    for (int i = 0; i < MOST_LINKED; i++) {
        involved |= links->peers[i];
        if (links->cards[i] && __builtin_popcountll(links->peers[i]) == most)
            culprits |= UINT64_C(1) << i;
    }
    return culprits == involved ? 0 : culprits;
}

// Each end of a slow link is slow for certain, but only one end of a bad link may be at fault.
static void blame_link(json_t *cards, const char *node, const bad_links *links, int own, int peer, bool is_slow) {
    const char *evidence = text_at(links->reasons, pair_name(own, peer).text);
    json_t *card = links->cards[own];
    if (card && is_slow) {
        card_find_fault(card, "links", "slow", "its link to card %d is slow. %s", peer, evidence);
        advise(card, RESEAT_LINK);
    } else if (card) {
        card_find_fault(card, "links", "unknown", "it is at one end of a link that corrupts data, to card %d", peer);
    }
    if (!is_slow && own < peer) {
        json_t *entry = fleet_node_entry(cards, node);
        card_find_fault(entry, "links", "fail", "the link between its cards %d and %d corrupts data. %s", own, peer,
                        evidence);
        advise(entry, RESEAT_LINK);
    }
}

// Says whether any link has that status.
static bool blame_links(json_t *cards, const char *name, const json_t *node, const char *status) {
    bad_links links = {.reasons = json_object()};
    gather_links(node, status, &links);
    uint64_t culprits = find_culprits(&links);
    bool is_slow = strcmp(status, "slow") == 0, has_any = json_object_size(links.reasons);
    for (int i = 0; i < MOST_LINKED; i++) {
        if (culprits >> i & 1) {
            card_find_fault(links.cards[i], "links", status, "copies between it and %d other cards %s. %s",
                            __builtin_popcountll(links.peers[i]), is_slow ? "are slow" : "go wrong",
                            text_at(links.reasons, pair_name(i, __builtin_ctzll(links.peers[i])).text));
            continue;
        }
        for (uint64_t peers = links.peers[i] & ~culprits; peers; peers &= peers - 1)
            blame_link(cards, name, &links, i, __builtin_ctzll(peers), is_slow);
    }
    json_decref(links.reasons);
    return has_any;
}

// All the cards of a group say much the same, so only the first to have a stage and status is quoted.
static void move_reasons(json_t *entry, const json_t *reasons) {
    json_t *earlier = json_copy(json_object_get(entry, "reasons"));
    EACH_ITEM(reason, reasons) {
        bool is_news = true;
        EACH_ITEM(told, earlier) {
            is_news &= !text_is(told, "stage", text_at(reason, "stage")) ||
                       !text_is(told, "status", text_at(reason, "status"));
        }
        if (is_news)
            card_add_reason(entry, json_incref(reason));
    }
    json_decref(earlier);
}

static void blame_node(json_t *cards, const char *name, const json_t *node) {
    bool has_bad_link = blame_links(cards, name, node, "fail");
    blame_links(cards, name, node, "slow");
    EACH_ITEM(card, node) {
        json_t *shared =
            json_object_get(card, "stands_for") ? NULL : take_reasons(card, "against", "against", AGAINST_NODE);
        bool is_wrong = false;
        EACH_ITEM(reason, shared) {
            is_wrong |= text_is(reason, "status", "fail") || text_is(reason, "status", "error");
        }
        if (json_array_size(shared))
            move_reasons(fleet_node_entry(cards, name), shared);
        if (is_wrong && !has_bad_link)
            card_find_fault(card, "collectives", "unknown", "it is one of the cards whose common work went wrong");
        json_decref(shared);
    }
}

// The one node that is at an end of all the paths that corrupt data, or "" if none or both are.
static const char *find_common_node(const json_t *paths) {
    const char *common = "";
    EACH_ITEM(end, json_array_get(paths, 0)) {
        bool is_on_all = true;
        EACH_ITEM(path, paths) {
            is_on_all &= json_equal(end, json_array_get(path, 0)) || json_equal(end, json_array_get(path, 1));
        }
        if (is_on_all)
            common = *common ? "" : json_string_value(end);
    }
    return common;
}

static void blame_fabric(json_t *cards) {
    json_t *entry = card_new(NULL), *paths = json_array();
    EACH_ITEM(card, cards) {
        json_t *shared = take_reasons(card, "against", "against", AGAINST_FABRIC);
        move_reasons(entry, shared);
        EACH_ITEM(reason, shared) {
            if (*text_at(reason, "peer_node"))
                json_array_append_new(paths, json_pack("[s,s]", text_at(reason, "peer_node"), card_node(card)));
        }
        json_decref(shared);
    }
    const char *culprit = find_common_node(paths);
    if (*culprit) {
        json_t *node = fleet_node_entry(cards, culprit);
        card_find_fault(node, "collectives", "fail",
                        "all the data that came wrong across the fabric was to or from it");
        advise(node, "check the node's network adapters and cables, and run the collectives on all nodes again");
    }
    if (json_array_size(json_object_get(entry, "reasons"))) {
        json_t *fabric = fleet_add_entry(cards, "", WHOLE_FABRIC);
        move_reasons(fabric, json_object_get(entry, "reasons"));
    }
    json_decref(entry);
    json_decref(paths);
}

static bool is_sound_in_faulty_node(const json_t *card) {
    const json_t *acceptance = json_object_get(card, "acceptance");
    bool is_sound = text_is(json_object_get(acceptance, "card"), "verdict", "accepted");
    EACH_ITEM(reason, json_object_get(card, "reasons")) {
        is_sound &= text_is(reason, "stage", "node");
    }
    return is_sound && json_array_size(json_object_get(card, "reasons"));
}

void fleet_blame(json_t *cards) {
    json_t *nodes = fleet_group(cards, fleet_node_of);
    blame_fabric(cards);
    EACH_MEMBER(node, nodes) {
        blame_node(cards, node_key, node);
        EACH_ITEM(card, node) {
            if (!is_sound_in_faulty_node(card))
                continue;
            json_t *entry = fleet_node_entry(cards, node_key);
            // Its cards all say the same.
            bool is_news =
                worse_exit_status(card_exit_status(entry), card_exit_status(card)) != card_exit_status(entry);
            EACH_ITEM(reason, is_news ? json_object_get(card, "reasons") : NULL) {
                card_find_fault(entry, "node", text_at(reason, "status"), "%s", text_at(reason, "text"));
            }
            card_clear_reasons(card);
        }
    }
    json_decref(nodes);
}

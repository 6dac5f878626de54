// Composes the report of a fleet: its verdict, what is against which card, the nodes to drain, and the spread of
// speeds.
#include "report/document.h"

#include "report/wording.h"
#include "results/atomic_file.h"
#include "results/card.h"

// Of the cards that are not accepted. The page's table of all cards has the rest.
enum { CARDS_SHOWN = 50, VALUES_SHOWN = 10 };

static const char *word_card(const json_t *card) {
    return or_else(text_at(card, "stands_for"), text_at(card, "folder"));
}

static bool is_whole(const json_t *card) {
    return text_is(card, "stands_for", WHOLE_NODE) || text_is(card, "stands_for", WHOLE_FABRIC);
}

static void add_counts(document *document, const json_t *fleet) {
    static const char *const verdicts[] = {"accepted", "rejected", "inconclusive"};
    int64_t cards[ASSAY_COUNT(verdicts)] = {0}, nodes[ASSAY_COUNT(verdicts)] = {0}, cases = 0;
    for (int i = 0; i < ASSAY_COUNT(verdicts); i++) {
        EACH_ITEM(card, json_object_get(fleet, "cards")) {
            cards[i] += text_is(card, "verdict", verdicts[i]) && !is_whole(card);
            cases += i == 0 ? count_at(json_object_get(card, "summary"), "passed") : 0;
        }
        EACH_MEMBER(node, json_object_get(fleet, "nodes")) {
            nodes[i] += strcmp(or_else(json_string_value(node), ""), verdicts[i]) == 0;
        }
    }
    store *store = document->store;
    document_add_table(document, "lrrr");
    ADD_ROW(document, "of", verdicts[0], verdicts[1], verdicts[2]);
    ADD_ROW(document, "cards", word_count(store, cards[0]), word_count(store, cards[1]), word_count(store, cards[2]));
    ADD_ROW(document, "nodes", word_count(store, nodes[0]), word_count(store, nodes[1]), word_count(store, nodes[2]));
    document_add(document, PARAGRAPH, "%s passed in all. Each card's own reports are in the folder of its name.",
                 word_cases(store, cases));
}

static void add_nodes(document *document, const char *words, const char *list) {
    const block *paragraph = *list ? document_add(document, PARAGRAPH, "Nodes to %s: %s", words, list) : NULL;
    if (paragraph)
        list_add_note(document->store, &document->closing, paragraph->text);
}

// For a reason that names no action of its own.
static const char *usual_action(const json_t *card, const json_t *reason) {
    if (text_is(card, "stands_for", WHOLE_FABRIC))
        return "check the network, and run the stage collectives on halves of the nodes to find the place";
    if (is_whole(card) && (json_object_get(reason, "against") || text_is(reason, "stage", "fleet")))
        return "check the node's links, switches and PCIe bridges, and qualify it again";
    if (text_is(reason, "stage", "run") || text_is(reason, "status", "unknown") || text_is(reason, "status", "skip"))
        return "qualify it again";
    if (text_is(reason, "status", "slow"))
        return "check its cooling, power and slot, and return it if it stays slow";
    if (text_is(reason, "stage", "policy") || text_is(reason, "stage", "node"))
        return "check it against the order";
    return "return the card";
}

// That of its gravest reason.
static const char *action_for(const json_t *card) {
    static const char *const statuses[] = {"error", "fail", "slow", "unknown", "skip"};
    bool is_judged = card_is_qualification(card) || json_object_get(card, "stands_for");
    for (int i = 0; is_judged && i < ASSAY_COUNT(statuses); i++) {
        EACH_ITEM(reason, json_object_get(card, "reasons")) {
            if (text_is(reason, "status", statuses[i]))
                return or_else(text_at(reason, "action"), usual_action(card, reason));
        }
    }
    return "";
}

static void link_to_page(document *document, int column, const json_t *fleet, const json_t *card) {
    if (json_object_get(card, "summary"))
        document_link(document, column,
                      store_text(document->store, "%s/%s/" HTML_FILE, or_else(text_at(fleet, "runs_at"), "."),
                                 text_at(card, "folder")));
}

// All that a vendor needs to know of one card.
static void add_bad_card(document *document, const json_t *fleet, const json_t *card) {
    const json_t *device = device_under_test(card);
    if (text_is(card, "stands_for", WHOLE_FABRIC))
        document_add(document, SUBHEADING, "The fabric between the nodes");
    else
        document_add(document, SUBHEADING, "%s, %s", or_else(card_node(card), "An unknown node"),
                     or_else(text_at(device, "device"), word_card(card)));
    document_add_table(document, "ll");
    ADD_ROW(document, "what", "found");
    ADD_ROW(document, "verdict", text_at(card, "verdict"));
    document_tint(document, 1, tone_of(text_at(card, "verdict")));
    const char *const facts[][2] = {{"model", card_model(card)},
                                    {"slot", text_at(device, "pci_address")},
                                    {"serial", text_at(json_object_get(card, "facts"), "serial")},
                                    {"uuid", text_at(device, "uuid")}};
    for (int i = 0; i < ASSAY_COUNT(facts); i++)
        if (*facts[i][1])
            ADD_ROW(document, facts[i][0], facts[i][1]);
    const char *told = "";
    EACH_ITEM(reason, json_object_get(card, "reasons")) {
        if (!text_is(reason, "text", told))
            ADD_ROW(document, "evidence",
                    store_text(document->store, "%s: %s", text_at(reason, "stage"), text_at(reason, "text")));
        told = text_at(reason, "text");
    }
    if (*action_for(card))
        ADD_ROW(document, "what to do", action_for(card));
    if (*text_at(card, "folder")) {
        ADD_ROW(document, "its reports", text_at(card, "folder"));
        link_to_page(document, 1, fleet, card);
    }
}

static void add_bad_cards(document *document, const json_t *fleet) {
    int64_t count = 0;
    EACH_ITEM(card, json_object_get(fleet, "cards")) {
        if (card_exit_status(card) != EXIT_PASSED && count++ < CARDS_SHOWN)
            add_bad_card(document, fleet, card);
    }
    if (count > CARDS_SHOWN)
        document_add(document, PARAGRAPH, "%" PRId64 " more are not accepted: see junit.xml or report.html.",
                     count - CARDS_SHOWN);
    const json_t *stale = json_object_get(fleet, "stale");
    if (json_array_size(stale))
        document_add(document, PARAGRAPH, "Left out, since an earlier launch wrote them: %s and %zu more folders.",
                     or_else(json_string_value(json_array_get(stale, 0)), ""), json_array_size(stale) - 1);
}

static void add_earlier_runs(document *document, const json_t *fleet) {
    const json_t *earlier = json_object_get(fleet, "earlier");
    if (!json_array_size(earlier))
        return;
    document_add(document, HEADING, "Earlier runs");
    document_add(document, PARAGRAPH,
                 "Later runs replace %zu earlier ones. Any of those that was not accepted is listed here.",
                 json_array_size(earlier));
    for (int accepted = 0; accepted < 2; accepted++) {
        document_turn_to(document, accepted ? PART_DETAILS : PART_VERDICT, accepted);
        if (accepted)
            document_add(document, HEADING, "Earlier runs that were accepted");
        document_add_table(document, "llllll");
        ADD_ROW(document, "node", "card", "uuid", "started", "verdict", "first reason");
        EACH_ITEM(card, earlier) {
            if ((card_exit_status(card) == EXIT_PASSED) != accepted)
                continue;
            ADD_ROW(document, card_node(card), word_card(card), text_at(device_under_test(card), "uuid"),
                    text_at(json_object_get(card, "environment"), "started"), text_at(card, "verdict"),
                    text_at(json_array_get(json_object_get(card, "reasons"), 0), "text"));
            document_tint(document, 4, tone_of(text_at(card, "verdict")));
            link_to_page(document, 1, fleet, card);
        }
    }
    document_turn_to(document, PART_VERDICT, false);
}

static void add_terms(document *document, const digest *digest) {
    store *store = document->store;
    const json_t *terms = json_object_get(digest->header, "acceptance");
    if (!terms)
        return;
    const char *rules = "";
    EACH_MEMBER(rule, json_object_get(terms, "rules")) {
        rules = store_text(store, "%s%s%s: %s", rules, *rules ? "; " : " (", rule_key,
                           or_else(json_string_value(rule), ""));
    }
    double soak = number_at(terms, "soak_seconds");
    document_add(document, PARAGRAPH, "Qualification of a fleet at level %s%s, merged %s.", text_at(terms, "level"),
                 soak > 0 ? store_text(store, ", with a soak of %g s", soak) : "",
                 text_at(json_object_get(digest->header, "environment"), "started"));
    document_add(document, PARAGRAPH, "Policy: %s%s%s. Baseline: %s.", or_else(text_at(terms, "policy"), "none"), rules,
                 *rules ? ")" : "", or_else(text_at(terms, "baseline"), "none that all cards had"));
}

// Each value of what should be the same throughout, with the nodes that have it.
static void add_fact(document *document, const char *name, const json_t *values) {
    int shown = 0;
    EACH_MEMBER(nodes, values) {
        bool differs = json_object_size(values) > 1;
        if (shown++ == VALUES_SHOWN) {
            ADD_ROW(document, name, store_text(document->store, "%zu more", json_object_size(values) - VALUES_SHOWN));
            break;
        }
        ADD_ROW(document, name, nodes_key, differs ? word_nodes(document->store, nodes) : "all");
        document_tint(document, 1, differs ? TONE_OPEN : TONE_PLAIN);
    }
}

static void add_identity(document *document, const json_t *fleet) {
    static const char *const facts[] = {"model",           "driver",     "runtime",   "firmware",    "ecc mode",
                                        "link generation", "link width", "gpu links", "power limit", "system",
                                        "assay",           "commit",     "seed"};
    document_turn_to(document, PART_IDENTITY, false);
    document_add(document, HEADING, "Identity");
    document_add_table(document, "lll");
    ADD_ROW(document, "what", "found", "on the nodes");
    json_t *found = json_object();
    EACH_ITEM(card, json_object_get(fleet, "cards")) {
        json_t *own = card_facts(card);
        for (int i = 0; i < ASSAY_COUNT(facts); i++) {
            json_t *values = member_or_new(found, facts[i], json_object());
            if (*text_at(own, facts[i]))
                json_object_set_new(member_or_new(values, text_at(own, facts[i]), json_object()), card_node(card),
                                    json_true());
        }
        json_decref(own);
    }
    EACH_MEMBER(values, found) {
        add_fact(document, values_key, values);
    }
    json_decref(found);
}

// A stage's rates come first, and then the cases on which a card lags most.
static int most_telling_first(const void *a, const void *b) {
    const spread *left = *(const spread *const *)a, *right = *(const spread *const *)b;
    double one = speed_is_time(left->median) ? speed_slowdown(left->slowest, left->median) : INFINITY;
    double other = speed_is_time(right->median) ? speed_slowdown(right->slowest, right->median) : INFINITY;
    return one != other ? (one < other) - (one > other) : strcmp(left->name, right->name);
}

static void measure_spread(spread *spread, const json_t *cards, const json_t *model) {
    spread->slowest = spread->fastest = spread->median;
    EACH_ITEM(card, cards) {
        speed own = speed_from_json(json_object_get(json_object_get(card, "speeds"), spread->name));
        if (isnan(own.value) || !text_is(model, "name", card_model(card)))
            continue;
        spread->cards++;
        spread->fastest = speed_slowdown(own, spread->fastest) < 0 ? own : spread->fastest;
        if (speed_slowdown(own, spread->slowest) > 0) {
            spread->slowest = own;
            spread->slowest_card = card;
        }
    }
}

static void add_model(document *document, const json_t *fleet, const json_t *model) {
    store *store = document->store;
    list spreads = {0};
    EACH_MEMBER(median, json_object_get(model, "medians")) {
        spread *spread = isnan(speed_from_json(median).value) ? NULL : list_add(store, &spreads, sizeof *spread);
        if (!spread)
            continue;
        *spread = (struct spread){spread->entry, median_key, word_timed_case(store, median_key),
                                  .median = speed_from_json(median)};
        measure_spread(spread, json_object_get(fleet, "cards"), model);
    }
    if (!spreads.count)
        return;
    list_sort(store, &spreads, most_telling_first);
    document_turn_to(document, PART_CHARTS, false);
    document_add(document, HEADING, "Spread of %s", text_at(model, "name"));
    document_add(
        document, PARAGRAPH,
        "A card fails if it is slower than the median by more than %s and the noise, or a link by half. That takes %d "
        "cards or more.%s",
        word_percent(store, number_at(fleet, "tolerance")), FEWEST_PEERS,
        spreads.count > SPREADS_SHOWN
            ? store_text(store, " Of %" PRId64 " speeds, these are the stages' and the most spread.", spreads.count)
            : "");
    document_turn_to(document, PART_CHARTS, true);
    compose_spread_chart(document, fleet, model, &spreads);
    document_turn_to(document, PART_CHARTS, false);
    document_add_table(document, "lrrrrl");
    ADD_ROW(document, "speed", "cards", "median", "fastest", "slowest", "which is");
    int shown = 0;
    EACH(spread, spread, spreads) {
        const json_t *card = spread->slowest_card;
        if (shown++ < SPREADS_SHOWN || !speed_is_time(spread->median))
            ADD_ROW(document, spread->label, word_count(store, spread->cards), word_speed(store, spread->median),
                    word_speed(store, spread->fastest), word_speed(store, spread->slowest),
                    card ? store_text(store, "%s %s", card_node(card), word_card(card)) : "");
    }
}

static void add_cards(document *document, const json_t *fleet) {
    document_turn_to(document, PART_DETAILS, true);
    document_add(document, HEADING, "Cards");
    document_add_table(document, "lllllrl");
    ADD_ROW(document, "node", "card", "device", "uuid", "verdict", "cases passed", "first reason");
    EACH_ITEM(card, json_object_get(fleet, "cards")) {
        const json_t *device = device_under_test(card), *summary = json_object_get(card, "summary");
        ADD_ROW(document, card_node(card), word_card(card), text_at(device, "device"), text_at(device, "uuid"),
                text_at(card, "verdict"), summary ? word_count(document->store, count_at(summary, "passed")) : "",
                text_at(json_array_get(json_object_get(card, "reasons"), 0), "text"));
        document_tint(document, 4, tone_of(text_at(card, "verdict")));
        link_to_page(document, 1, fleet, card);
    }
}

void compose_fleet(document *document, const digest *digest) {
    const json_t *fleet = json_object_get(digest->header, "fleet");
    compose_verdict(document, digest);
    add_terms(document, digest);
    add_nodes(document, "drain", text_at(fleet, "drain"));
    add_nodes(document, "test again", text_at(fleet, "retest"));
    add_counts(document, fleet);
    add_bad_cards(document, fleet);
    add_earlier_runs(document, fleet);
    compose_scope(document, digest);
    add_identity(document, fleet);
    EACH_ITEM(model, json_object_get(fleet, "models")) {
        add_model(document, fleet, model);
    }
    add_cards(document, fleet);
}

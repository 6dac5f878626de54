// Composes the lead of a run that times our backends beside peers: the geometric mean, and the cases that are behind.
#include "report/document.h"
#include "report/standing.h"
#include "report/wording.h"

enum { CASES_SHOWN = 8 };
// A shorter case is mostly its launch, and a smaller one never gets up to the copy's rate.
static const double LEAST_TIME_US = 20, LEAST_BYTES = 1e8;
static const double WELL_BEHIND = 0.8;

typedef struct ranked_case {
    entry entry;
    standing standing;
    double ratio;
} ranked_case;

// Cases by one ratio, and how many of them are well behind.
typedef struct ranking {
    list cases;
    int64_t behind;
} ranking;

typedef struct family_mean {
    entry entry;
    const char *name;
    geometric_mean mean;
    double lowest;
} family_mean;

typedef struct overview {
    geometric_mean mean;
    list families;
    ranking against_peers, against_copy;
} overview;

static void rank(store *store, ranking *ranking, const standing *standing, double ratio) {
    ranked_case *added = list_add(store, &ranking->cases, sizeof *added);
    if (added)
        *added = (ranked_case){added->entry, *standing, ratio};
    ranking->behind += ratio < WELL_BEHIND;
}

// The efficiency is the share of the copy, unless the arithmetic would take longer than the bytes.
static bool is_large_and_memory_bound(const standing *standing) {
    const measurement *ours = &standing->ours->measurement;
    return ours->gbps * ours->time_us * 1e3 >= LEAST_BYTES && ours->efficiency < 1.01 * standing->of_copy;
}

static void add_standing(store *store, overview *overview, const timed_family *family, const standing *standing) {
    if (is_large_and_memory_bound(standing))
        rank(store, &overview->against_copy, standing, standing->of_copy);
    if (!standing->best_peer)
        return;
    if (standing->ours->measurement.time_us > LEAST_TIME_US)
        rank(store, &overview->against_peers, standing, standing->of_best_peer);
    add_to_mean(&overview->mean, standing->of_best_peer);
    family_mean *own = list_find(store, &overview->families, KEY(family->name), sizeof *own, INT64_MAX);
    if (!own)
        return;
    own->name = family->name;
    own->lowest = own->mean.count ? fmin(own->lowest, standing->of_best_peer) : standing->of_best_peer;
    add_to_mean(&own->mean, standing->of_best_peer);
}

static int lowest_ratio_first(const void *a, const void *b) {
    return ascending(&(*(const ranked_case *const *)a)->ratio, &(*(const ranked_case *const *)b)->ratio);
}

static void add_ranking(document *document, ranking *ranking, const char *kind, const char *yardstick) {
    store *store = document->store;
    if (!ranking->cases.count)
        return;
    document_add(document, PARAGRAPH,
                 "Of %s %s, %s %s under %g of %s. The slowest:", word_cases(store, ranking->cases.count), kind,
                 ranking->behind ? word_count(store, ranking->behind) : "none", ranking->behind > 1 ? "are" : "is",
                 WELL_BEHIND, yardstick);
    document_add_table(document, "llrlrrr");
    ADD_ROW(document, "case", "our best", "time", "best peer", "time", "vs best peer", "of copy");
    list_sort(store, &ranking->cases, lowest_ratio_first);
    int shown = 0;
    EACH(ranked_case, ranked, ranking->cases) {
        const standing *standing = &ranked->standing;
        const timing *peer = standing->best_peer;
        if (shown++ == CASES_SHOWN)
            break;
        ADD_ROW(document, standing->name, standing->ours->backend->name, word_timing(store, standing->ours),
                peer ? peer->backend->name : "", peer ? word_timing(store, peer) : "",
                word_ratio(store, standing->of_best_peer), word_figure(store, standing->of_copy));
    }
}

static void add_families(document *document, const list *families) {
    store *store = document->store;
    if (families->count < 2)
        return;
    document_add_table(document, "lrrr");
    ADD_ROW(document, "family", "cases", "geometric mean", "lowest");
    EACH(family_mean, family, *families) {
        ADD_ROW(document, family->name, word_count(store, family->mean.count),
                word_ratio(store, value_of_mean(family->mean)), word_ratio(store, family->lowest));
    }
}

void compose_speed_overview(document *document, const digest *digest) {
    store *store = document->store;
    peers peers = find_peers(store, digest, 0);
    overview overview = {0};
    EACH(timed_family, family, digest->families) {
        EACH(timed_case, timed, family->cases) {
            standing standing = standing_of(&peers, timed);
            if (standing.ours)
                add_standing(store, &overview, family, &standing);
        }
    }
    // A qualification is about the card, and not about our kernels.
    if (overview.mean.count < 2 || json_object_get(digest->header, "acceptance"))
        return;
    document_turn_to(document, PART_VERDICT, false);
    document_add(document, HEADING, "Speed on %s", peers.device);
    document_add(document, PARAGRAPH,
                 "Our best backend has %s the speed of the best peer, as the geometric mean of %s.",
                 word_ratio(store, value_of_mean(overview.mean)), word_cases(store, overview.mean.count));
    add_families(document, &overview.families);
    add_ranking(document, &overview.against_peers, store_text(store, "of over %g us", LEAST_TIME_US), "the best peer");
    add_ranking(document, &overview.against_copy,
                store_text(store, "that memory bounds, of %g MB or more", LEAST_BYTES / 1e6), "the copy");
}

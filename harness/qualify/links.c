// The stage `links`: all the node's cards copy at once and in both directions, first to the host and then to each
// other.
#include "qualify/stage_context.h"
#include "results/speed.h"

enum { MOST_PEERS = 64, SMALLEST_PARCEL = 8 * ASSAY_PROBE_GRAIN };
static const int64_t LARGEST_PARCEL = 64 << 20;
// Far longer than the cards take to leave their meeting.
static const double SECONDS = 0.5;

typedef struct traffic {
    stage_context *stage;
    int peers[MOST_PEERS], peer_count;
    char *parcels;
    int64_t parcel_bytes;
} traffic;

// Says whether both parcels of a peer came back as they left.
static assay_status check_parcels(const traffic *traffic, int place, row row, const assay_pattern *pattern,
                                  bool *are_right, assay_error *error) {
    const stage_context *stage = traffic->stage;
    int64_t words = 2 * traffic->parcel_bytes / 8;
    assay_sweep parcels = {
        .words = (uint64_t *)traffic->parcels + place * words, .first = place * words, .count = words};
    assay_mismatches found;
    TRY(stage_sweep(stage, parcels, pattern, NULL, error));
    TRY(stage_take_mismatches(stage, &found, error));
    if (!found.count)
        return ASSAY_OK;
    *are_right = false;
    phrase peer = phrase_of("%s:%d", stage->device->driver->kind, traffic->peers[place]);
    bool is_host = traffic->peers[place] == ASSAY_HOST_PEER;
    REPORT(.name = is_host ? row.name : phrase_of("to %s and back", peer.text).text, .text = "wrong",
           .grade = GRADE_FAIL, .peer = is_host ? NULL : peer.text,
           .note = phrase_of("%llu words differ; %s", found.count, mismatch_phrase(found.kept).text).text);
    return ASSAY_OK;
}

static assay_status load_links(const traffic *traffic, const char *name, assay_error *error) {
    const stage_context *stage = traffic->stage;
    int cards = stage->options.neighbours;
    phrase title = phrase_of("%s, %s", name, cards_phrase(cards).text);
    row row = {title.text, .unit = "GB/s", .note = "the sum of both directions", .headline = true,
               .against = cards > 1 ? AGAINST_NODE : NULL};
    assay_pattern pattern = {.seed = assay_mix((uint64_t)stage->options.seed, 3), .mask = UINT64_MAX};
    assay_exchange work = {
        sizeof work, traffic->peers,           traffic->peer_count, traffic->parcels, (size_t)traffic->parcel_bytes,
        SECONDS,     .await_start = stage_meet};
    TRY(stage_fill(stage, traffic->parcels, 2 * traffic->parcel_bytes * traffic->peer_count, pattern, error));
    session_signal(stage->session, 0, "copying over all links at once", SETUP_TIMEOUTS);
    assay_status status = stage->probes.exchange(&stage->call, &work, error);
    if (status == ASSAY_UNSUPPORTED) {
        REPORT(.name = row.name, .value = NAN, .unit = row.unit, .grade = GRADE_UNKNOWN, .note = error->detail);
        return ASSAY_OK;
    }
    TRY(status);
    bool are_right = true;
    for (int place = 0; place < traffic->peer_count; place++)
        TRY(check_parcels(traffic, place, row, &pattern, &are_right, error));
    if (are_right)
        stage_report_rate(stage, row, work.bytes_per_second, 1);
    return ASSAY_OK;
}

// The stage `bandwidth` reports those that cannot be used.
static assay_status find_peers(traffic *traffic, assay_error *error) {
    stage_context *stage = traffic->stage;
    char *token = NULL;
    TRY(stage_allocate(stage, SMALLEST_PARCEL, (void *)&token, error));
    for (int peer = 0; peer < MOST_PEERS && stage->probes.visit_peer; peer++) {
        if (peer == stage->device->facts.index)
            continue;
        assay_round_trip trip = {sizeof trip, peer, token + SMALLEST_PARCEL / 2, token, .bytes = SMALLEST_PARCEL / 2};
        session_signal(stage->session, 0, "finding the other cards", SETUP_TIMEOUTS);
        assay_status status = stage->probes.visit_peer(&stage->call, &trip, error);
        if (status == ASSAY_DEVICE_ABSENT)
            break;
        if (status == ASSAY_UNSUPPORTED)
            continue;
        TRY(status);
        traffic->peers[traffic->peer_count++] = peer;
    }
    return ASSAY_OK;
}

assay_status test_links(stage_context *stage, assay_error *error) {
    if (!stage->probes.exchange)
        return assay_fail(error, ASSAY_UNSUPPORTED, "the device has no probe of its links");
    stage_bind_near_card(stage);
    traffic between = {.stage = stage};
    TRY(find_peers(&between, error));
    // Each parcel also takes a buffer here, and the other cards' parcels take as many.
    int parcels = 2 * (int)larger(between.peer_count, 1);
    between.parcel_bytes = stage_room(stage, LARGEST_PARCEL, 6 * parcels);
    TRY(stage_allocate(stage, parcels * between.parcel_bytes, (void *)&between.parcels, error));
    traffic with_host = {stage, {ASSAY_HOST_PEER}, 1, between.parcels, between.parcel_bytes};
    TRY(load_links(&with_host, HOST_BOTH_WAYS, error));
    return between.peer_count ? load_links(&between, PEERS_BOTH_WAYS, error) : ASSAY_OK;
}

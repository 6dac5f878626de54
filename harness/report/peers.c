// Composes a table for each device of assay's best backend against each peer, and against the copy bandwidth.
#include "report/document.h"
#include "report/wording.h"

enum { FIRST_PEER_COLUMN = 4, MAX_PEERS = 8 };

// The vendors' libraries and the users' plugins of one device.
typedef struct peers {
    const char *device;
    double copy_gbps;
    int count;
    const char *names[MAX_PEERS];
    double log_sums[MAX_PEERS], cases[MAX_PEERS];
} peers;

static int place_among(const peers *peers, const timing *timing) {
    for (int i = 0; i < peers->count; i++)
        if (strcmp(peers->names[i], timing->backend->name) == 0)
            return i;
    return -1;
}

static void add_case(document *document, peers *peers, const timed_case *timed, bool *started) {
    store *store = document->store;
    const timing *best = NULL, *theirs[MAX_PEERS] = {0};
    EACH(timing, timing, timed->timings) {
        if (strcmp(timing->backend->device, peers->device) != 0)
            continue;
        if (place_among(peers, timing) >= 0)
            theirs[place_among(peers, timing)] = timing;
        else if (!best || timing->measurement.time_us < best->measurement.time_us)
            best = timing;
    }
    if (!best)
        return;
    if (!*started) {
        const char *names[MAX_COLUMNS] = {"case", "our best", "time", "of copy"};
        for (int i = 0; i < peers->count; i++)
            names[FIRST_PEER_COLUMN + i] = store_text(store, "vs %s", peers->names[i]);
        document_add(document, HEADING, "assay against its peers on %s", peers->device);
        document_add(document, PARAGRAPH, "A ratio is our speed over theirs: above 1, ours is faster.");
        document_add_table(document, "llrrrrrrrrrr");
        document_add_row(document, names);
        *started = true;
    }
    const char *cells[MAX_COLUMNS] = {timed->name, best->backend->name, word_time(store, best->measurement.time_us),
                                      word_figure(store, best->measurement.gbps / peers->copy_gbps)};
    for (int i = 0; i < peers->count; i++) {
        if (!theirs[i])
            continue;
        double ratio = theirs[i]->measurement.time_us / best->measurement.time_us;
        cells[FIRST_PEER_COLUMN + i] = store_text(store, "%sx", word_figure(store, ratio));
        peers->log_sums[i] += log(ratio);
        peers->cases[i]++;
    }
    document_add_row(document, cells);
}

static peers find_peers(store *store, const digest *digest, const json_t *device) {
    peers peers = {.device = store_text(store, "%s", text_at(device, "device")), .copy_gbps = NAN};
    EACH_ITEM(backend, json_object_get(device, "backends")) {
        if ((flag_at(backend, "vendor") || flag_at(backend, "plugin")) && peers.count < MAX_PEERS)
            peers.names[peers.count++] = store_text(store, "%s", text_at(backend, "name"));
    }
    EACH_ITEM(ceiling, json_object_get(digest->header, "ceilings")) {
        if (text_is(ceiling, "device", text_at(device, "device")))
            peers.copy_gbps = number_at(ceiling, "copy_gbps");
    }
    return peers;
}

void compose_peers(document *document, const digest *digest) {
    EACH_ITEM(device, digest_environment(digest, "devices")) {
        peers peers = find_peers(document->store, digest, device);
        bool started = false;
        EACH(timed_family, family, digest->families) {
            EACH(timed_case, timed, family->cases) {
                if (peers.count && !is_emulated(device))
                    add_case(document, &peers, timed, &started);
            }
        }
        const char *means[MAX_COLUMNS] = {"geometric mean"};
        bool has_mean = false;
        for (int i = 0; i < peers.count; i++) {
            has_mean |= peers.cases[i] > 1;
            if (peers.cases[i] > 0)
                means[FIRST_PEER_COLUMN + i] = store_text(
                    document->store, "%sx", word_figure(document->store, exp(peers.log_sums[i] / peers.cases[i])));
        }
        if (has_mean)
            document_add_row(document, means);
    }
}

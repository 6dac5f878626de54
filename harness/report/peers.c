// Composes a table for each device: assay's best backend beside each peer, and against the copy bandwidth.
#include "report/document.h"
#include "report/wording.h"

// After the peers' times come the ratio to the best of them, and the share of the copy bandwidth.
enum { FIRST_PEER_COLUMN = 3, MAX_PEERS = 8 };

typedef struct mean {
    double log_sum, count;
} mean;

// The vendors' libraries and the users' plugins of one device.
typedef struct peers {
    const char *device;
    double copy_gbps;
    int count;
    const char *names[MAX_PEERS];
    mean ratios[MAX_PEERS + 1]; // to each, and then to the best
    bool has_table;
} peers;

static int place_among(const peers *peers, const timing *timing) {
    for (int i = 0; i < peers->count; i++)
        if (strcmp(peers->names[i], timing->backend->name) == 0)
            return i;
    return -1;
}

static const char *word_ratio(store *store, double ratio) {
    return isfinite(ratio) ? store_text(store, "%sx", word_figure(store, ratio)) : "";
}

static void add_to_mean(mean *mean, double ratio) {
    mean->log_sum += isnan(ratio) ? 0 : log(ratio);
    mean->count += !isnan(ratio);
}

static void start_table(document *document, peers *peers) {
    const char *names[MAX_COLUMNS] = {"case", "our best", "time"};
    for (int i = 0; i < peers->count; i++)
        names[FIRST_PEER_COLUMN + i] = peers->names[i];
    names[FIRST_PEER_COLUMN + peers->count] = "vs best peer";
    names[FIRST_PEER_COLUMN + peers->count + 1] = "of copy";
    document_add(document, HEADING, "assay against its peers on %s", peers->device);
    document_add(document, PARAGRAPH,
                 "A ratio is our speed over theirs: above 1, ours is faster. The last column is our GB/s over the "
                 "measured copy's.");
    document_add_table(document, "llrrrrrrrrrrr");
    document_add_row(document, names);
    peers->has_table = true;
}

static void add_case(document *document, peers *peers, const timed_case *timed) {
    store *store = document->store;
    const timing *ours = NULL, *theirs[MAX_PEERS] = {0};
    EACH(timing, timing, timed->timings) {
        if (strcmp(timing->backend->device, peers->device) != 0)
            continue;
        if (place_among(peers, timing) >= 0)
            theirs[place_among(peers, timing)] = timing;
        else if (!ours || timing->measurement.time_us < ours->measurement.time_us)
            ours = timing;
    }
    if (!ours)
        return;
    if (!peers->has_table)
        start_table(document, peers);
    const char *cells[MAX_COLUMNS] = {timed->name, ours->backend->name, word_timing(store, ours)};
    double to_best = NAN;
    for (int i = 0; i < peers->count; i++) {
        double ratio = theirs[i] ? theirs[i]->measurement.time_us / ours->measurement.time_us : NAN;
        cells[FIRST_PEER_COLUMN + i] = theirs[i] ? word_timing(store, theirs[i]) : "";
        add_to_mean(&peers->ratios[i], ratio);
        to_best = fmin(to_best, ratio);
    }
    add_to_mean(&peers->ratios[peers->count], to_best);
    cells[FIRST_PEER_COLUMN + peers->count] = word_ratio(store, to_best);
    cells[FIRST_PEER_COLUMN + peers->count + 1] = word_figure(store, ours->measurement.gbps / peers->copy_gbps);
    document_add_row(document, cells);
}

static void add_means(document *document, const peers *peers) {
    const char *cells[MAX_COLUMNS] = {"geometric mean of the ratios"};
    for (int i = 0; i <= peers->count; i++)
        cells[FIRST_PEER_COLUMN + i] =
            word_ratio(document->store, exp(peers->ratios[i].log_sum / peers->ratios[i].count));
    if (peers->ratios[peers->count].count > 1)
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
        // The host that a GPU's bench times too is there for the table of the one against the other.
        if (!peers.count || is_emulated(device) || (device_index > 0 && flag_at(device, "host")))
            continue;
        EACH(timed_family, family, digest->families) {
            EACH(timed_case, timed, family->cases) {
                add_case(document, &peers, timed);
            }
        }
        add_means(document, &peers);
    }
}

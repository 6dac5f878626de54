// How assay's best backend stands in one timed case: against each peer, and against the copy bandwidth.
#include "report/standing.h"

#include "report/wording.h"

peers find_peers(store *store, const digest *digest, size_t device_index) {
    const json_t *device = json_array_get(digest_environment(digest, "devices"), device_index);
    peers peers = {.device = store_text(store, "%s", text_at(device, "device")), .copy_gbps = NAN};
    // The host that a GPU's bench times too is there for the table of the one against the other.
    if (is_emulated(device) || (device_index > 0 && flag_at(device, "host")))
        return peers;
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

static int place_among(const peers *peers, const timing *timing) {
    for (int i = 0; i < peers->count; i++)
        if (strcmp(peers->names[i], timing->backend->name) == 0)
            return i;
    return -1;
}

double speed_over(const timing *ours, const timing *theirs) {
    return ours && theirs ? theirs->measurement.time_us / ours->measurement.time_us : NAN;
}

standing standing_of(const peers *peers, const timed_case *timed) {
    standing standing = {.name = timed->name};
    EACH(timing, each, timed->timings) {
        if (strcmp(each->backend->device, peers->device) != 0)
            continue;
        int place = place_among(peers, each);
        if (place >= 0)
            standing.theirs[place] = each;
        const timing **best = place >= 0 ? &standing.best_peer : &standing.ours;
        if (!*best || each->measurement.time_us < (*best)->measurement.time_us)
            *best = each;
    }
    standing.of_best_peer = speed_over(standing.ours, standing.best_peer);
    standing.of_copy = standing.ours ? standing.ours->measurement.gbps / peers->copy_gbps : NAN;
    return standing;
}

const char *word_ratio(store *store, double ratio) {
    return isfinite(ratio) ? store_text(store, "%sx", word_figure(store, ratio)) : "";
}

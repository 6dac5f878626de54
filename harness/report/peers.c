// Composes a table for each device: assay's best backend beside each peer, and against the copy bandwidth.
#include "report/document.h"
#include "report/standing.h"
#include "report/wording.h"

// After the peers' times come the ratio to the best of them, and the share of the copy bandwidth.
enum { FIRST_PEER_COLUMN = 3 };

typedef struct peer_table {
    peers peers;
    geometric_mean ratios[MAX_PEERS + 1]; // to each, and then to the best
    bool has_started;
} peer_table;

static void start_table(document *document, const peers *peers) {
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
}

static void add_case(document *document, peer_table *table, const timed_case *timed) {
    store *store = document->store;
    const peers *peers = &table->peers;
    standing standing = standing_of(peers, timed);
    if (!standing.ours)
        return;
    if (!table->has_started)
        start_table(document, peers);
    table->has_started = true;
    const char *cells[MAX_COLUMNS] = {timed->name, standing.ours->backend->name, word_timing(store, standing.ours)};
    for (int i = 0; i < peers->count; i++) {
        cells[FIRST_PEER_COLUMN + i] = standing.theirs[i] ? word_timing(store, standing.theirs[i]) : "";
        add_to_mean(&table->ratios[i], speed_over(standing.ours, standing.theirs[i]));
    }
    add_to_mean(&table->ratios[peers->count], standing.of_best_peer);
    cells[FIRST_PEER_COLUMN + peers->count] = word_ratio(store, standing.of_best_peer);
    cells[FIRST_PEER_COLUMN + peers->count + 1] = word_figure(store, standing.of_copy);
    document_add_row(document, cells);
}

static void add_means(document *document, const peer_table *table) {
    const char *cells[MAX_COLUMNS] = {"geometric mean of the ratios"};
    for (int i = 0; i <= table->peers.count; i++)
        cells[FIRST_PEER_COLUMN + i] = word_ratio(document->store, value_of_mean(table->ratios[i]));
    if (table->ratios[table->peers.count].count > 1)
        document_add_row(document, cells);
}

void compose_peers(document *document, const digest *digest) {
    for (size_t device = 0; device < json_array_size(digest_environment(digest, "devices")); device++) {
        peer_table table = {.peers = find_peers(document->store, digest, device)};
        if (!table.peers.count)
            continue;
        EACH(timed_family, family, digest->families) {
            EACH(timed_case, timed, family->cases) {
                add_case(document, &table, timed);
            }
        }
        add_means(document, &table);
    }
}

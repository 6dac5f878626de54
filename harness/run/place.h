// Where a run stands among others: the ranks of srun or mpirun, and the cards of --device KIND:all.
#ifndef RUN_PLACE_H
#define RUN_PLACE_H

#include "core/names.h"
#include <jansson.h>

typedef struct place {
    int rank, ranks;           // `ranks` is 0 unless a launcher started the run
    int local_rank;            // among those of this node
    int card, cards;           // `cards` is 0 without --device KIND:all
    int neighbours;            // the runs on this node at the same time, this one included
    char launch[160];          // the same in all the runs of one launch
    int64_t launched_ms;       // since 1970
    const char *nodes, *tasks; // under srun: its list of nodes, and of the ranks on each
} place;

// Reads the launcher's variables.
assay_status place_read(place *place, assay_error *error);
// NULL for a run that stands alone.
json_t *place_to_json(const place *place);
// As the scheduler knows this node.
phrase node_name(void);

#endif

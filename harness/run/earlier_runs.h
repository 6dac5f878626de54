// Keeps the evidence of the earlier qualifications in a fleet's folder.
#ifndef RUN_EARLIER_RUNS_H
#define RUN_EARLIER_RUNS_H

#include "run/request.h"

// For a rank or a card that starts a new qualification: renames what its folder holds to FOLDER.1, FOLDER.2, ... It
// refuses a folder that a run is still writing. `*claim` is left alone unless there is one to release.
assay_status claim_folder(const request *request, int *claim, assay_error *error);
void release_folder(int claim);
// Whether the folder of a run of all cards has more than that run.
bool holds_other_runs(const request *request);
// Whether the folder is that of the qualifications of several cards, merged or not.
bool holds_a_fleet(const char *folder);

#endif

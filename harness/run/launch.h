// Runs a command once, or as one of many ranks, or on each card of the node at once.
#ifndef RUN_LAUNCH_H
#define RUN_LAUNCH_H

#include "run/request.h"

typedef assay_status command_body(request *request, int *exit_status, assay_error *error);

// The body gets a request with one device and a folder of its own.
assay_status launch(request *request, command_body *body, int *exit_status, assay_error *error);
// Merges the runs under a folder, and reports on them in `request->folder`.
assay_status launch_merge(const request *request, const char *folder, FILE *console, int *exit_status,
                          assay_error *error);

#endif

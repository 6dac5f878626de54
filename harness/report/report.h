// Reports, each a function of results.json alone, and the progress shown while a run makes that file.
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include "results/journal.h"

// Reads the folder's results.json, writes the other reports beside it, prints the summary, and gives the exit status.
assay_status report_run(const char *folder, FILE *console, int *exit_status, assay_error *error);

typedef struct progress progress;

// A bar on a terminal, a quiet line now and then in a log. `total` counts results.
progress *progress_start(FILE *stream, int64_t total);
void progress_add(progress *progress, const result *result);
void progress_end(progress *progress);

#endif

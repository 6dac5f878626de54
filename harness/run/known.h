// Lists of accepted failures: each line is `WHERE GLOB # REASON`.
#ifndef RUN_KNOWN_H
#define RUN_KNOWN_H

#include "core/names.h"

typedef struct known_failure {
    char *text; // owns the three strings
    const char *where, *glob, *reason;
    const char *path;
    int line;
    int64_t failures, passes;
} known_failure;

typedef struct known_list {
    known_failure *entries;
    int count;
    int given_count;  // the first entries, which are the user's
    const char *path; // of the file that is being read
} known_list;

assay_status known_read(known_list *list, const char *path, assay_error *error);
void known_free(known_list *list);

// Counts a result towards every entry that covers it, and returns the first of those.
const known_failure *known_count(known_list *list, const char *name, const char *backend, const char *architecture,
                                 bool failed);

#endif

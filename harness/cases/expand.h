// Multiplies a suite line by its braces and variables.
#ifndef CASES_EXPAND_H
#define CASES_EXPAND_H

#include "cases/pairwise.h"
#include <jansson.h>

#define MAX_EXPANSION 1000000

// Reads "NAME[,NAME]...=VALUE" into `variables`, an object that has an array of choices for each name.
assay_status define_variables(json_t *variables, char *definition, assay_error *error);

typedef assay_status expansion_visitor(const char *line, void *context, assay_error *error);
// Visits every combination in the order of a shell, or with `sample` a pairwise-covering sample of them.
assay_status expand_line(const char *line, const json_t *variables, const sample *sample, expansion_visitor *visit,
                         void *context, assay_error *error);

#endif

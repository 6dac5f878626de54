// Gathers the cases of a run from suites, golden files, folders and single lines.
#ifndef CASES_SUITE_H
#define CASES_SUITE_H

#include "cases/case.h"
#include <jansson.h>

#define MAX_CASES 10000000

typedef struct listed_case {
    const char *name;   // the canonical line
    const char *path;   // of the suite or golden file, or "-e"
    const char *source; // the suite line as written; NULL for a golden file
    const assay_op *op;
    int line;
    bool timed;
    float work;       // roughly what it costs the harness, in bytes
    bool only_fill;   // its line named the fill, so no other stands beside it
    bool only_on_gpu; // its line, or an `include` that leads to it, starts with `if gpu`
} listed_case;

typedef struct case_list {
    // What the caller chooses.
    const op_set *ops;
    int64_t seed;
    const char *const *filters; // globs, of which a case must match one, if there are any
    int filter_count;
    const json_t *backends;  // as a greeting describes them: generated cases keep to their kernels' limits
    bool on_gpu, has_plugin; // for lines that start with `if`
    enum { TIME_AS_WRITTEN, TIME_ALL, TIME_NONE } timing;

    listed_case *cases;
    int64_t count, capacity;
    int64_t lines_read; // those that a filter or a condition leaves out too
    bool has_generated;
    json_t *suites;    // the paths of those that are regular files
    json_t *texts;     // owns the strings, and tells a case that is there already
    json_t *variables; // those of single lines
} case_list;

assay_status case_list_add_path(case_list *list, const char *path, assay_error *error);
// `origin` names where the line comes from, and must outlast the list.
assay_status case_list_add_line(case_list *list, const char *line, const char *origin, int number, assay_error *error);
// The list's own copy of a text, or NULL when memory has run out. `added`, if it is not NULL, tells whether it is new.
const char *case_list_keep(case_list *list, const char *text, bool *added);
// Adds a case, unless a filter leaves it out or the list has it. `listed` gives its name, path, line and source.
assay_status case_list_add(case_list *list, listed_case listed, const test_case *parsed, assay_error *error);
// The same for a generated case, which gets its canonical name.
assay_status case_list_add_generated(case_list *list, listed_case origin, const test_case *made, assay_error *error);
// Whether a filter can match any case of the op.
bool case_list_may_take(const case_list *list, const assay_op *op);
void case_list_free(case_list *list);

#endif

// One kind of work in a soak, of which every result is checked.
#ifndef QUALIFY_LOAD_H
#define QUALIFY_LOAD_H

#include "qualify/stage_context.h"

// What became of some runs of a load in a row.
typedef struct batch {
    double seconds, elements; // on the device; that were checked
    bool is_wrong;
    uint64_t signature; // the same when the same goes wrong again
    phrase damage;
} batch;

// The first member of each kind's own record, which is allocated with malloc.
typedef struct load load;
struct load {
    phrase name;
    stage_context *stage;
    int repeats, most_repeats; // in a batch
    double seconds;            // of one run
    bool has_one_seed;         // its inputs are those of the soak's first seed throughout
    // Marks the end of its work, and waits. It leaves the batch's seconds to the caller.
    assay_status (*run)(load *load, uint64_t seed, batch *batch, assay_error *error);
    void (*close)(load *load); // may be NULL
};

// Each of these sets `*made`, which needs load_free after a failure too. ASSAY_UNSUPPORTED where it cannot be had.

// Random words, written and read throughout some gigabytes.
assay_status load_sweeps(stage_context *stage, load **made, assay_error *error);
// A matmul whose inputs are new with each seed, and have so few bits that the host knows the result exactly.
assay_status load_exact_product(stage_context *stage, assay_dtype dtype, int64_t side, const backend *backend,
                                load **made, assay_error *error);
// The call of a case line, with full mantissas. Its results are checked once it has been judged.
assay_status load_case(stage_context *stage, const char *line, const char *name, const backend *backend, load **made,
                       assay_error *error);
// Has the judge hold one run of such a load to its bounds, and keeps that for the later ones to match bit for bit.
assay_status load_judge(load *load, batch *batch, assay_error *error);
// The same work on every multiprocessor, which names one whose results differ.
assay_status load_units(stage_context *stage, load **made, assay_error *error);

// Allocates a kind's record of this size, and fills in the part that all share.
assay_status load_new(load shared, size_t size, load **made, assay_error *error);
void load_free(load *load);
assay_status load_run(load *load, uint64_t seed, batch *batch, assay_error *error);
// Sets the mark that ends a batch.
assay_status load_mark_end(const load *load, assay_error *error);
// Waits, and takes what the sweeps and comparisons have found in the batch.
assay_status load_take_mismatches(const load *load, assay_mismatches *found, batch *batch, assay_error *error);

#endif

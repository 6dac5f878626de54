// The words that users read and type: dtypes, error categories, shapes and sizes.
#ifndef CORE_NAMES_H
#define CORE_NAMES_H

#include "core/base.h"

const char *dtype_name(assay_dtype dtype);
bool dtype_named(const char *name, assay_dtype *dtype);

const char *status_name(assay_status status);
// Whether the status says that a call is invalid.
bool is_refusal(assay_status status);

// A short text that is returned by value, so that several can be arguments of one printf.
typedef struct phrase {
    char text[400];
} phrase;

__attribute__((format(printf, 1, 2))) phrase phrase_of(const char *format, ...);
phrase shape_phrase(int rank, const int64_t *extents);   // 2x3, scalar
phrase list_phrase(int count, const int64_t *integers);  // (2,3)
phrase index_phrase(const DLTensor *tensor, int64_t at); // [1,2]
phrase real_phrase(double real);                         // the shortest digits that read back the same
phrase value_phrase(assay_dtype dtype, assay_value value);
phrase bytes_phrase(double bytes);
phrase dtypes_phrase(unsigned dtypes);

// Finds the valid word nearest to a wrong one: offer each candidate, then refuse.
typedef struct spelling {
    const char *word, *nearest;
    size_t distance;
} spelling;

void spelling_offer(spelling *spelling, const char *candidate);
assay_status spelling_refuse(const spelling *spelling, const char *what, assay_error *error);

// Puts a place, such as "a.suite:3", before the error's detail. Returns its category.
__attribute__((format(printf, 2, 3))) assay_status error_at(assay_error *error, const char *format, ...);
// The op and the category, and a line for each other field that is set.
void error_describe(const assay_error *error, char *text, size_t capacity);
// Turns a categorised refusal into the lines that a user reads, as the detail of bad input.
assay_status error_as_bad_input(assay_error *error);

#endif

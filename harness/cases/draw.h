// The value that each fill gives one element. Only fill.c uses this.
#ifndef CASES_DRAW_H
#define CASES_DRAW_H

#include "core/base.h"
#include "core/random.h"

// The patterns that `special` and the other fills of rows go through, a row at a time.
enum { SPECIAL_PATTERNS = 13, ROW_PATTERNS = 8 };

// Where an element lies among the rows.
typedef struct place {
    int64_t row, position;
    int64_t turn; // counts the rows through all draws
} place;

// What a fill knows of the input that it draws.
typedef struct drawing {
    assay_dtype dtype, result; // of the input, and of the op's first output
    const assay_format *format;
    assay_fill fill;
    random_key key;    // this input's
    random_key shared; // the same for all inputs
    int input, draw;
    int64_t count;
    int64_t index_extent;
    bool summed; // its values may be added up, so they stay clear of overflow

    // The input as rows of `length` elements, in runs of axes from the innermost. With no rows it is a single one.
    bool has_rows;
    int run_count;
    struct {
        int64_t extent;
        bool along;
    } runs[ASSAY_MAX_RANK];
    int64_t rows, length;
    int factor;         // 0 for terms; 1 and 2 for the two factors of products
    uint64_t scrambler; // coprime to `length`

    // The element that was placed last, and how many more follow it in the innermost run of axes.
    int64_t index, following;
    place place;

    // The random words of the row that was drawn last.
    int64_t row;
    philox4x64_ctr_t row_words;
} drawing;

// `bits` are the element's own random ones.
typedef assay_value draw_function(drawing *drawing, int64_t index, uint64_t bits);

// Each element on its own, in draw_values.c.
draw_function draw_signed, draw_integers, draw_offset, draw_spread, draw_wide, draw_every, draw_halfway, draw_one_sign,
    draw_ties, draw_special, draw_index;
// By the element's place in its row, in draw_rows.c.
draw_function draw_paired, draw_peak, draw_special_rows, draw_scaled, draw_constant;

// A number as a value of the input's dtype. For an integer, NaN and the infinities stand for its extremes.
assay_value value_of(const drawing *drawing, double number);

#endif

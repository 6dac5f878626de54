// The fills that plant values by an element's place in the row that an op combines.
#include "cases/draw.h"

static void locate(drawing *drawing, int64_t index) {
    place place = {0};
    for (int64_t i = 0, rows = 1, positions = 1; i < drawing->run_count; i++) {
        int64_t extent = drawing->runs[i].extent, outer = i + 1 < drawing->run_count ? index / extent : 0;
        int64_t inner = index - outer * extent;
        if (i == 0)
            drawing->following = extent - 1 - inner;
        if (drawing->runs[i].along) {
            place.position += inner * positions;
            positions *= extent;
        } else {
            place.row += inner * rows;
            rows *= extent;
        }
        index = outer;
    }
    place.turn = place.row + drawing->draw * drawing->rows;
    drawing->place = place;
}

// Elements mostly come in order, and then need no division.
static inline place place_of(drawing *drawing, int64_t index) {
    if (drawing->following > 0 && index == drawing->index + 1) {
        bool along = drawing->runs[0].along;
        drawing->following--;
        drawing->place.position += along;
        drawing->place.row += !along;
        drawing->place.turn += !along;
    } else {
        locate(drawing, index);
    }
    drawing->index = index;
    return drawing->place;
}

static inline const uint64_t *words_of_row(drawing *drawing, random_key key, int64_t row) {
    if (drawing->row != row)
        drawing->row_words = random_words(key, (uint64_t)row, 2);
    drawing->row = row;
    return drawing->row_words.v;
}

// `paired` and `large`. A permutation of the row puts 7 or 8 single terms first and then the pairs. Both factors of a
// product pair the same positions in all their rows, and the second one makes the pair cancel.
assay_value draw_paired(drawing *drawing, int64_t index, uint64_t bits) {
    place place = place_of(drawing, index);
    int64_t shift =
        random_below(*words_of_row(drawing, drawing->shared, drawing->factor ? 0 : place.row), drawing->length);
    int64_t order = (int64_t)(((__uint128_t)place.position * drawing->scrambler + shift) % (uint64_t)drawing->length);
    int64_t singles = 8 - drawing->length % 2;
    // `large` has terms that are multiples of 256 and come near the top of f16, while their sum stays well inside it.
    bool large = drawing->fill == ASSAY_FILL_LARGE;
    double unit = !large ? 1 : drawing->factor ? 16 : 256;
    int64_t most = 4;
    if (order >= singles) {
        bits = random_words(drawing->key, (uint64_t)(place.row * drawing->length + (order - singles) / 2), 3).v[0];
        bits ^= (uint64_t)(drawing->factor != 1 && (order - singles) % 2);
        most = !large ? 4 : drawing->factor ? 15 : 127;
    }
    return value_of(drawing, (bits & 1 ? -unit : unit) * (double)(1 + random_below(bits, most)));
}

// Places in a row: two anywhere, and one among the last 16.
typedef struct spots {
    int64_t one, other, tail;
} spots;

static inline spots spots_of(drawing *drawing, place place) {
    const uint64_t *bits = words_of_row(drawing, drawing->key, place.row);
    int64_t length = drawing->length;
    return (spots){random_below(bits[0], length), random_below(bits[1], length),
                   length - 1 - random_below(bits[2], smaller(length, 16))};
}

// `peak` and `trough`: one element, or two equal ones, so far beyond the rest that exp of the gap overflows.
assay_value draw_peak(drawing *drawing, int64_t index, uint64_t bits) {
    place place = place_of(drawing, index);
    spots spots = spots_of(drawing, place);
    int64_t last = drawing->length - 1;
    const int64_t peaks[ROW_PATTERNS][2] = {{last, last},
                                            {0, 0},
                                            {spots.one, spots.other},
                                            {spots.tail, spots.tail},
                                            {spots.one, spots.one},
                                            {spots.one, last},
                                            {spots.other, spots.one},
                                            {spots.other, spots.other}};
    const int64_t *peak = peaks[place.turn % ROW_PATTERNS];
    double height = drawing->dtype == ASSAY_F64 ? 800 : 100;
    if (place.position == peak[0] || place.position == peak[1])
        return value_of(drawing, drawing->fill == ASSAY_FILL_PEAK ? height : -height);
    return drawing->format->digits ? draw_signed(drawing, index, bits) : draw_integers(drawing, index, bits);
}

// Each row gets one pattern, so that a NaN in one does not hide the infinity in another.
assay_value draw_special_rows(drawing *drawing, int64_t index, uint64_t bits) {
    enum { FIRST = 1, LAST = 2, ONE = 4, OTHER = 8, TAIL = 16, NOT_TAIL = 32, ALL = TAIL | NOT_TAIL };
    enum { SUBNORMALS = 4, BOTH_INFINITIES = 7, BOTH_ZEROS = 11 };
    static const struct {
        unsigned where;
        double value;
    } patterns[SPECIAL_PATTERNS] = {
        {LAST, NAN},
        {FIRST, NAN},
        {ALL, -INFINITY},
        {LAST, INFINITY},
        [SUBNORMALS] = {ALL, 1},
        {ONE | OTHER, NAN},
        {ALL, INFINITY},
        [BOTH_INFINITIES] = {ONE | OTHER, INFINITY},
        {ALL, -0.0},
        {NOT_TAIL, -INFINITY},
        {FIRST, -INFINITY},
        [BOTH_ZEROS] = {ALL, 0.0},
        {TAIL, NAN},
    };
    place place = place_of(drawing, index);
    assay_value plain = draw_signed(drawing, index, bits);
    // Three rows in four of a second factor stay plain, or few products would be finite.
    if (drawing->factor == 2 && place.turn % 4 != 3)
        return plain;
    int64_t at = place.position, pattern = (drawing->factor == 2 ? place.turn / 4 : place.turn) % SPECIAL_PATTERNS;
    unsigned where = patterns[pattern].where, here = (at == 0 ? FIRST : 0) | (at == drawing->length - 1 ? LAST : 0);
    if (where != ALL && where > LAST) {
        spots spots = spots_of(drawing, place);
        here |= (at == spots.one ? ONE : 0) | (at == spots.other ? OTHER : 0) | (at == spots.tail ? TAIL : NOT_TAIL);
    }
    if (where != ALL && !(where & here))
        return plain;
    double value = patterns[pattern].value;
    if (pattern == SUBNORMALS && drawing->format->digits)
        value = plain.real * assay_power_of_two(drawing->format->min_exponent);
    bool is_negated = (pattern == BOTH_INFINITIES && !(here & ONE)) || (pattern == BOTH_ZEROS && bits & 1);
    return value_of(drawing, is_negated ? -value : value);
}

// Rows so small that eps matters, and so wide that their variance overflows f16.
assay_value draw_scaled(drawing *drawing, int64_t index, uint64_t bits) {
    static const int exponents[ROW_PATTERNS] = {-7, 9, -10, 14, -4, 30, -13, -30};
    int exponent = exponents[place_of(drawing, index).turn % ROW_PATTERNS];
    exponent = drawing->dtype == ASSAY_F16 && abs(exponent) > 14 ? exponent * 2 / 5 : exponent;
    return value_of(drawing, draw_signed(drawing, index, bits).real * assay_power_of_two(exponent));
}

// One value for a whole row, so that the roundings of a running sum all go the same way, and the variance is 0.
assay_value draw_constant(drawing *drawing, int64_t index, uint64_t bits) {
    static const int exponents[ROW_PATTERNS] = {0, 20, -3, 13, 0, 17, -8, 7};
    place place = place_of(drawing, index);
    bits = *words_of_row(drawing, drawing->key, place.row);
    int exponent = exponents[place.turn % ROW_PATTERNS];
    if (drawing->dtype == ASSAY_F16)
        exponent = (int)smaller(exponent, drawing->summed ? 13 - ilogb((double)drawing->length) : 13);
    double significand = 1 + (double)(bits >> 11) * 0x1p-53;
    return value_of(drawing, (bits & 1 ? -significand : significand) * assay_power_of_two(exponent));
}

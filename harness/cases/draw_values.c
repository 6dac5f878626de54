// The fills that draw each element on its own.
#include "cases/draw.h"

static int width(const drawing *drawing) {
    return drawing->format->dlpack.bits;
}

static double sign_of(uint64_t bits) {
    return 1 - 2 * (int)(bits & 1);
}

// From 0 up to 1. The lowest bits stay free for other choices.
static double fraction_of(uint64_t bits) {
    return (double)(bits >> 11) * 0x1p-53;
}

assay_value value_of(const drawing *drawing, double number) {
    const assay_format *format = drawing->format;
    if (format->digits)
        return (assay_value){.real = number};
    if (isnan(number) || number >= format->highest)
        return (assay_value){.integer = drawing->dtype == ASSAY_I64 ? INT64_MAX : (int64_t)format->highest};
    return (assay_value){.integer = (int64_t)fmax(number, format->lowest)};
}

// The value that has the low bits of `pattern` as its own.
static assay_value value_with_bits(const drawing *drawing, uint64_t pattern) {
    union {
        uint64_t whole;
        uint32_t word;
        float single;
    } bits = {pattern};
    if (drawing->dtype == ASSAY_F32) {
        bits.word = (uint32_t)pattern;
        return (assay_value){.real = bits.single};
    }
    if (drawing->format->digits && width(drawing) <= 16)
        return (assay_value){.real = assay_decode(drawing->dtype, (unsigned)pattern)};
    return (assay_value){.integer = (int64_t)(drawing->dtype == ASSAY_BOOL ? pattern & 1 : pattern)};
}

assay_value draw_signed(drawing *drawing, int64_t index, uint64_t bits) {
    (void)index;
    // Few codes of e2m1 lie below 1.
    if (!drawing->format->digits || drawing->dtype == ASSAY_E2M1)
        return value_with_bits(drawing, bits);
    // The factor keeps the largest draws from rounding to 1.
    return (assay_value){.real = (double)(int64_t)bits * 0x1p-63 * (1 - assay_power_of_two(-drawing->format->digits))};
}

assay_value draw_integers(drawing *drawing, int64_t index, uint64_t bits) {
    (void)index;
    return value_of(drawing, sign_of(bits) * (double)(1 + (bits >> 62)));
}

assay_value draw_ties(drawing *drawing, int64_t index, uint64_t bits) {
    return draw_integers(drawing, index, bits & ~(UINT64_C(1) << 63));
}

// The offset leaves the signed part a few digits in each dtype, and makes a difference of squares lose them all.
assay_value draw_offset(drawing *drawing, int64_t index, uint64_t bits) {
    static const double offsets[ASSAY_DTYPE_END] = {
        [ASSAY_F64] = 1e8, [ASSAY_F32] = 1e4, [ASSAY_F16] = 1000, [ASSAY_BF16] = 100};
    assay_value value = draw_signed(drawing, index, bits);
    if (drawing->format->digits)
        value.real += offsets[drawing->dtype];
    return value;
}

// From 2^-8 to past the point where exp overflows in the compute type.
assay_value draw_spread(drawing *drawing, int64_t index, uint64_t bits) {
    (void)index;
    int exponent = (int)((bits >> 1 & 1023) % (drawing->dtype == ASSAY_F64 ? 19 : 16)) - 8;
    return value_of(drawing, sign_of(bits) * (1 + fraction_of(bits)) * assay_power_of_two(exponent));
}

assay_value draw_wide(drawing *drawing, int64_t index, uint64_t bits) {
    if (!drawing->format->digits) {
        int shift = (int)(random_words(drawing->key, (uint64_t)index, 1).v[0] % (uint64_t)width(drawing));
        return value_with_bits(drawing, (uint64_t)((int64_t)bits >> (64 - width(drawing) + shift)));
    }
    assay_value value = value_with_bits(drawing, bits);
    if (!isfinite(value.real))
        value = value_with_bits(drawing, bits ^ UINT64_C(1) << (width(drawing) - 2));
    return value;
}

// The index gives the top 16 bits. An odd factor makes each further input take them in another order.
assay_value draw_every(drawing *drawing, int64_t index, uint64_t bits) {
    uint64_t pattern = (uint64_t)index * (uint64_t)(1 + 40502 * drawing->input);
    int low = width(drawing) - 16;
    return value_with_bits(drawing, low > 0 ? pattern << low | bits >> (64 - low) : pattern);
}

// Halfway between two values of the result's dtype, or the nearest input to either side of that.
assay_value draw_halfway(drawing *drawing, int64_t index, uint64_t bits) {
    const assay_format *from = drawing->format, *to = assay_format_of(drawing->result);
    philox4x64_ctr_t more = random_words(drawing->key, (uint64_t)index, 1);
    int nudge = (int)random_below(more.v[0], 3) - 1, top = ilogb(fmin(from->highest, to->highest));
    if (from->digits && !to->digits) {
        double whole = floor(ldexp(fraction_of(bits), 1 + (int)random_below(more.v[1], top + 1)));
        double value = nudge ? whole + 0.5 : whole - ldexp(whole, -from->digits);
        return value_of(drawing, (to->lowest < 0 ? sign_of(bits) : 1) * value);
    }
    int lowest = from->digits ? (int)larger(to->min_exponent - to->digits, from->min_exponent) : to->digits;
    bool rounds = to->digits && (from->digits ? from->digits > to->digits : lowest <= top);
    if (!rounds)
        return draw_wide(drawing, index, bits);
    int exponent = lowest + (int)random_below(more.v[1], top - lowest + 1);
    double ulp = ldexp(1, (int)larger(exponent, to->min_exponent) + 1 - to->digits);
    double halfway = (floor(ldexp(1 + fraction_of(bits), exponent) / ulp) + 0.5) * ulp;
    if (!from->digits)
        return (assay_value){.integer = ((int64_t)halfway + nudge) * (int64_t)sign_of(bits)};
    return (assay_value){.real = sign_of(bits) * (halfway + nudge * ldexp(1, exponent + 1 - from->digits))};
}

// `negative` and `positive`: so far from 0 that exp underflows, and for i64 past every i32.
assay_value draw_one_sign(drawing *drawing, int64_t index, uint64_t bits) {
    (void)index;
    double least = fmin(drawing->format->digits ? 1024 : 0x1p40, drawing->format->highest / 2);
    return value_of(drawing, (drawing->fill == ASSAY_FILL_NEGATIVE ? -least : least) * (1 + fraction_of(bits)));
}

assay_value draw_special(drawing *drawing, int64_t index, uint64_t bits) {
    const assay_format *format = drawing->format;
    if (bits & 2 && index > 0 && index < drawing->count - 1)
        return draw_signed(drawing, index, bits);
    double normal = format->digits ? assay_power_of_two(format->min_exponent) : 1,
           least = format->digits ? normal * assay_power_of_two(1 - format->digits) : 1;
    // Adding to the bits of a NaN with a full mantissa, to round them, carries into the sign.
    double full_nan = (assay_value){.integer = INT64_MAX}.real;
    const double specials[] = {NAN,
                               full_nan,
                               INFINITY,
                               INFINITY,
                               0,
                               0,
                               0,
                               least,
                               normal - least,
                               normal,
                               1,
                               1,
                               2,
                               3,
                               0.5,
                               drawing->summed ? 4 : format->highest};
    return value_of(drawing, copysign(specials[bits >> 60], sign_of(bits)));
}

assay_value draw_index(drawing *drawing, int64_t index, uint64_t bits) {
    (void)index;
    int64_t extent = drawing->index_extent;
    if (drawing->dtype == ASSAY_I32)
        extent = smaller(extent, INT32_MAX);
    int64_t slot = random_below(bits, extent);
    if (drawing->fill == ASSAY_FILL_TIES)
        slot = random_below(random_words(drawing->key, 0, 1).v[0], extent); // one hot slot
    else if (drawing->fill == ASSAY_FILL_SPECIAL && bits & 6)
        slot = bits & 4 ? extent - 1 : 0;
    return (assay_value){.integer = bits & 1 ? slot - extent : slot};
}

// The kernels with which `assay qualify` examines a device. The plugin that offers the device defines
// assay_probes_entry; without it, the stages that need probes are skipped and the verdict is inconclusive.
#ifndef ASSAY_PROBES_H
#define ASSAY_PROBES_H

#include <assay/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define ASSAY_EVERYWHERE __attribute__((host, device)) static inline
#else
#define ASSAY_EVERYWHERE static inline
#endif

// Every count of words or elements that a probe is given is a multiple of this.
#define ASSAY_PROBE_GRAIN 4096

// SplitMix64's output for the state `seed`, after `index` more steps.
ASSAY_EVERYWHERE uint64_t assay_mix(uint64_t seed, uint64_t index) {
    uint64_t bits = seed + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

// Words that the host and the device can each work out from their index.
typedef struct assay_pattern {
    uint64_t seed, mask, flip;
    bool addresses; // each word's offset in bytes takes the place of random bits
} assay_pattern;

ASSAY_EVERYWHERE uint64_t assay_pattern_word(assay_pattern pattern, int64_t index) {
    uint64_t bits = pattern.addresses || !pattern.mask ? 8 * (uint64_t)index : assay_mix(pattern.seed, (uint64_t)index);
    return (bits & pattern.mask) ^ pattern.flip;
}

#define ASSAY_KEPT_MISMATCHES 8

typedef struct assay_mismatch {
    int64_t index;
    uint64_t address, expected, got;
} assay_mismatch;

// A sweep adds to the count, and keeps the mismatches for which there is room.
typedef struct assay_mismatches {
    unsigned long long count;
    assay_mismatch kept[ASSAY_KEPT_MISMATCHES];
} assay_mismatches;

// One pass over memory, in which each word is checked, or written, or checked and then written.
typedef struct assay_sweep {
    size_t size;
    uint64_t *words;
    int64_t first, count; // `first` is the index of words[0] in the patterns
    bool checks, writes, descends;
    assay_pattern expected, next;
    assay_mismatches *found;
} assay_sweep;

typedef enum assay_streaming_kind {
    ASSAY_COPY,  // out = a
    ASSAY_SCALE, // out = factor a
    ASSAY_ADD,   // out = a + b
    ASSAY_TRIAD, // out = a + factor b
    ASSAY_DOT    // out[0] += the sum of a b, in any order
} assay_streaming_kind;

typedef struct assay_streaming {
    size_t size;
    assay_streaming_kind kind;
    double *out;
    const double *a, *b;
    int64_t count;
    double factor;
} assay_streaming;

// Adds to `*sum`, modulo 2^64: assay_weight(0, row) assay_weight(1, column) assay_whole(scale element), for each
// element of a dense matrix. The weights are odd, so any one wrong element changes the sum.
typedef struct assay_checksum {
    size_t size;
    assay_dtype dtype; // f32 or f64
    const void *matrix;
    int64_t rows, columns;
    double scale;
    unsigned long long *sum;
} assay_checksum;

ASSAY_EVERYWHERE uint64_t assay_weight(int axis, int64_t index) {
    return assay_mix((uint64_t)axis, (uint64_t)index) | 1;
}

// A whole number as it is, and anything else as a hash of its bits.
ASSAY_EVERYWHERE uint64_t assay_whole(double real) {
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &real, sizeof bits);
    bool is_whole = real > -0x1p62 && real < 0x1p62 && (double)(int64_t)real == real;
    return is_whole ? (uint64_t)(int64_t)real : assay_mix(bits, 0);
}

// A copy to another device of the same kind, and back.
typedef struct assay_round_trip {
    size_t size;
    int peer; // its index
    void *to;
    const void *from;
    size_t bytes;
    double seconds[2]; // set to the best times there and back
    bool direct;       // set unless the copies pass through the host
    // May be set to a number above 0, which links share if they are built alike and so should be equally fast.
    int64_t link_class;
} assay_round_trip;

#define ASSAY_HOST_PEER (-1)

// Copies to and from several peers, all at the same time. Each peer has two parcels, which go back and forth in
// opposite directions. Each parcel ends in its own place, with whatever damage it took on the way.
typedef struct assay_exchange {
    size_t size;
    const int *peers; // in host memory: ASSAY_HOST_PEER, or the indices of devices that have been visited
    int peer_count;
    void *parcels;
    size_t parcel_bytes;
    double seconds;            // for which the copies are to go on
    void (*await_start)(void); // to be called once, between the set-up and the first timed copy
    double bytes_per_second;   // set to the sum over all peers and both directions
} assay_exchange;

// Holds words against others, and then sets all their bits, so that they cannot pass for the next result.
typedef struct assay_comparison {
    size_t size;
    uint64_t *words;
    const uint64_t *expected;
    int64_t count;
    assay_mismatches *found;
} assay_comparison;

typedef enum assay_unit {
    ASSAY_UNIT_INTEGER,
    ASSAY_UNIT_F32,
    ASSAY_UNIT_F64,
    ASSAY_UNIT_FUNCTIONS,
    ASSAY_UNIT_F16_MATRIX,
    ASSAY_UNIT_I8_MATRIX
} assay_unit;

#define ASSAY_UNIT_THREADS 256

// What one block worked out, and where it ran.
typedef struct assay_unit_result {
    uint64_t multiprocessor;
    uint64_t words[ASSAY_UNIT_THREADS];
} assay_unit_result;

// Every block does the same random work on one kind of unit, so all must have the same words. A word is the exclusive
// or of a thread's results, and so differs in just the bits in which one wrong result does.
typedef struct assay_unit_test {
    size_t size;
    assay_unit unit;
    uint64_t seed;
    int blocks;
    assay_unit_result *results;
} assay_unit_test;

// The calls have no operands. Their `context` is the device's. Pointers in the work are to device memory.
typedef struct assay_probes {
    size_t size;
    // These only enqueue.
    assay_status (*sweep)(const assay_call *call, const assay_sweep *work, assay_error *error);
    assay_status (*stream)(const assay_call *call, const assay_streaming *work, assay_error *error);
    assay_status (*checksum)(const assay_call *call, const assay_checksum *work, assay_error *error);
    // operands[0] = operands[0] operands[1] + operands[2], in `call->dtype`, which is f32 or f64.
    assay_status (*multiply_add)(const assay_call *call, void *operands, assay_error *error);

    // The rest is optional.
    double (*peak_bytes_per_second)(const assay_call *call); // of the memory, in theory; 0 if that is unknown
    // Returns when it is done. ASSAY_DEVICE_ABSENT past the last device, ASSAY_UNSUPPORTED if that one cannot be used.
    assay_status (*visit_peer)(const assay_call *call, assay_round_trip *trip, assay_error *error);
    // Returns when it is done. ASSAY_UNSUPPORTED if a peer cannot be used.
    assay_status (*exchange)(const assay_call *call, assay_exchange *work, assay_error *error);
    // These only enqueue. The second gives ASSAY_UNSUPPORTED for a unit that it cannot test.
    assay_status (*compare)(const assay_call *call, const assay_comparison *work, assay_error *error);
    assay_status (*test_unit)(const assay_call *call, const assay_unit_test *work, assay_error *error);
} assay_probes;

ASSAY_EXPORT const assay_probes *assay_probes_entry(void);

#ifdef __cplusplus
}
#endif
#endif

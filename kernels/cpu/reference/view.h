// Other shapes for a tensor's memory, and reading through them.
#ifndef REFERENCE_VIEW_H
#define REFERENCE_VIEW_H

#include <assay/element.h>

// Builds a function once for each vector width. All give the same bits, as nothing is contracted or reordered.
// Only what is inlined shares the width, which GCC needs to be told and Clang refuses to be.
#if defined(__x86_64__) && defined(__clang__)
#define VECTORIZED __attribute__((target_clones("avx512f", "fma", "default")))
#elif defined(__x86_64__)
#define VECTORIZED __attribute__((target_clones("avx512f", "fma", "default"), flatten))
#else
#define VECTORIZED
#endif

enum {
    CHUNK = 512,            // elements that are widened at a time
    THREAD_WORK = 1U << 16, // the fewest elements that repay waking a thread
};

// It points into itself, so it is filled in place and never copied.
typedef struct view {
    DLTensor tensor;
    int64_t shape[ASSAY_MAX_RANK], strides[ASSAY_MAX_RANK];
} view;

static inline int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t greater(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// Whether two elements are the same: the sign of zero counts, and any NaN matches any NaN.
static inline bool same_value(assay_dtype dtype, assay_value a, assay_value b) {
    return a.integer == b.integer || (assay_is_float(dtype) && isnan(a.real) && isnan(b.real));
}

// The product of the extents of the axes after `axis`.
int64_t count_after(const DLTensor *tensor, int axis);

// Starts a view of rank 0, to which `append_axis` adds.
void start_view(view *into, const DLTensor *source);
void append_axis(view *into, int64_t extent, int64_t stride);
// Keeps the axes that have a bit in `mask`.
void select_axes(view *into, const DLTensor *source, unsigned mask);
// Broadcasts the first `source_rank` axes to the first `rank` extents of `shape`.
void broadcast_axes(view *into, const DLTensor *source, int source_rank, const int64_t *shape, int rank);

// assay_load, with vector code for neighbouring elements.
void load_run(assay_dtype dtype, const void *data, int64_t offset, int64_t stride, int64_t count, assay_value *values);
// Widens a row-major range of a tensor that starts `origin` elements into its data.
void load_at(const DLTensor *tensor, int64_t origin, int64_t first, int64_t count, assay_value *values);
// Widens a range of an input, broadcast to the shape of the output.
void load_broadcast(const assay_call *call, int input, int64_t first, int64_t count, assay_value *values);

static inline void load(const DLTensor *tensor, int64_t first, int64_t count, assay_value *values) {
    load_at(tensor, 0, first, count, values);
}

static inline assay_value element_of(const DLTensor *tensor, int64_t index) {
    assay_value value;
    assay_load(assay_dtype_of(tensor), tensor->data, assay_offset(tensor, index), 0, 1, &value);
    return value;
}

#endif

// The queries of attention, paged or not.
#include "query.h"

enum { PAGES = MASK, LENGTHS, STARTS };

static bool is_paged(const assay_call *call) {
    return call->inputs[QUERIES]->ndim == 3;
}

static const DLTensor *mask_of(const assay_call *call) {
    return is_paged(call) ? NULL : call->inputs[MASK];
}

static int64_t entry_of(const DLTensor *table, int64_t row, int64_t column) {
    return ((const int32_t *)table->data)[row * table->strides[0] + column * table->strides[table->ndim - 1]];
}

attention attention_of(const assay_call *call) {
    bool aligns_ends = !is_paged(call) && strcmp(assay_text_of(call, "align"), "end") == 0;
    return (attention){call,
                       assay_real_of(call, "scale"),
                       assay_real_of(call, "softcap"),
                       assay_integer_of(call, "window", 0),
                       assay_integer_of(call, "causal", 0) ? 0 : assay_integer_of(call, "window", 1),
                       aligns_ends ? call->inputs[KEYS]->shape[2] - call->inputs[QUERIES]->shape[2] : 0};
}

static query query_at(const attention *op, int64_t position, int64_t keys) {
    return (query){.first = op->left >= 0 && op->left < position ? position - op->left : 0,
                   .end = op->right >= 0 && op->right < keys - position ? position + op->right + 1 : keys,
                   .sink = -INFINITY};
}

// The heads of one token that share a key head.
static void start_paged_bundle(bundle *self, int64_t end) {
    const DLTensor *const *inputs = self->op->call->inputs;
    const DLTensor *starts = inputs[STARTS];
    int64_t heads = inputs[QUERIES]->shape[1], group = heads / inputs[KEYS]->shape[2], token = self->number / heads;
    // The last sequence that starts at the token or before it.
    self->batch = 0;
    for (int64_t step = INT64_C(1) << 31; step; step /= 2)
        if (self->batch + step < starts->shape[0] && entry_of(starts, self->batch + step, 0) <= token)
            self->batch += step;
    self->key_head = self->number % heads / group;
    self->count = (int)lesser(end - self->number, group - self->number % group);
    int64_t keys = entry_of(inputs[LENGTHS], self->batch, 0);
    for (int i = 0; i < self->count; i++)
        self->queries[i] = query_at(self->op, keys - (entry_of(starts, self->batch + 1, 0) - token), keys);
}

static void start_dense_bundle(bundle *self, int64_t end) {
    const DLTensor *const *inputs = self->op->call->inputs;
    const int64_t *q = inputs[QUERIES]->shape, *k = inputs[KEYS]->shape;
    int64_t sharing = q[1] / k[1] * q[2];
    self->batch = self->number / sharing / k[1];
    self->key_head = self->number / sharing % k[1];
    self->count = (int)lesser(end - self->number, sharing - self->number % sharing);
    view mask;
    if (inputs[MASK])
        broadcast_axes(&mask, inputs[MASK], inputs[MASK]->ndim, (int64_t[]){q[0], q[1], q[2], 1}, 4);
    for (int i = 0; i < self->count; i++) {
        int64_t number = self->number + i;
        query *own = &self->queries[i];
        *own = query_at(self->op, number % q[2] + self->op->shift, k[2]);
        if (inputs[MASK])
            own->mask_offset = assay_offset(&mask.tensor, number);
        if (inputs[SINKS])
            own->sink = element_of(inputs[SINKS], number / q[2] % q[1]).real;
    }
}

void start_bundle(bundle *self, const attention *op, int64_t number, int64_t end) {
    self->op = op;
    self->number = number;
    (is_paged(op->call) ? start_paged_bundle : start_dense_bundle)(self, lesser(end, number + SIDE));
    self->first = INT64_MAX;
    self->end = 0;
    for (int i = 0; i < self->count; i++) {
        self->first = lesser(self->first, self->queries[i].first);
        self->end = greater(self->end, self->queries[i].end);
    }
    // So a query's sums do not depend on which others are in its bundle.
    self->first -= self->first % SIDE;
}

void find_query_rows(const bundle *self, int input, row_set *rows) {
    view others;
    rows->tensor = self->op->call->inputs[input];
    rows->count = self->count;
    select_axes(&others, rows->tensor, ~(1U << (rows->tensor->ndim - 1)));
    for (int i = 0; i < self->count; i++)
        rows->offsets[i] = assay_offset(&others.tensor, self->number + i);
}

void find_key_rows(const bundle *self, int input, int64_t first, int64_t end, row_set *rows) {
    const assay_call *call = self->op->call;
    rows->tensor = call->inputs[input];
    rows->count = (int)lesser(SIDE, end - first);
    const int64_t *strides = rows->tensor->strides, page_size = rows->tensor->shape[1];
    for (int64_t key = first; key < first + rows->count; key++)
        rows->offsets[key - first] = is_paged(call)
                                         ? entry_of(call->inputs[PAGES], self->batch, key / page_size) * strides[0] +
                                               key % page_size * strides[1] + self->key_head * strides[2]
                                         : self->batch * strides[0] + self->key_head * strides[1] + key * strides[2];
}

void find_added(const bundle *self, int member, int64_t first_key, int count, double added[SIDE]) {
    const query *own = &self->queries[member];
    const DLTensor *mask = mask_of(self->op->call);
    memset(added, 0, SIDE * sizeof *added);
    if (mask) {
        assay_value entries[SIDE];
        assay_dtype dtype = assay_dtype_of(mask);
        int64_t stride = mask->ndim && mask->shape[mask->ndim - 1] > 1 ? mask->strides[mask->ndim - 1] : 0;
        load_run(dtype, mask->data, own->mask_offset + first_key * stride, stride, count, entries);
        for (int i = 0; i < count; i++)
            added[i] = dtype != ASSAY_BOOL ? entries[i].real : entries[i].integer ? 0 : -INFINITY;
    }
    for (int64_t i = 0; i < lesser(own->first - first_key, count); i++)
        added[i] = -INFINITY;
    for (int64_t i = greater(lesser(own->end - first_key, count), 0); i < SIDE; i++)
        added[i] = -INFINITY;
}

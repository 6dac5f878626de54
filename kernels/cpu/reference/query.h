// The queries of attention, paged or not: where their operands lie, and which keys they see.
#ifndef REFERENCE_QUERY_H
#define REFERENCE_QUERY_H

#include "rows.h"
#include "square.h"

enum { QUERIES, KEYS, VALUES, MASK, SINKS };

// A call's attributes, looked up once.
typedef struct attention {
    const assay_call *call;
    double scale, softcap;
    int64_t left, right; // of the window; -1 leaves a side open
    int64_t shift;       // the position of a head's first query, unless it is paged
} attention;

attention attention_of(const assay_call *call);

typedef struct query {
    int64_t first, end;  // of the keys that its position lets it see
    int64_t mask_offset; // of its row of the mask
    double sink;
} query;

// Up to SIDE queries that follow each other in the row-major order of q, and have the same keys.
typedef struct bundle {
    const attention *op;
    int64_t number;          // of the first
    int64_t batch, key_head; // a paged call's batch is a sequence
    int64_t first, end;      // of the keys that any of them may see, from a multiple of SIDE on
    int count;
    query queries[SIDE];
} bundle;

// Takes as many of the queries from `number` up to `end` as it can.
void start_bundle(bundle *self, const attention *op, int64_t number, int64_t end);
// The bundle's rows of q, or of another input that has a row for each query.
void find_query_rows(const bundle *self, int input, row_set *rows);
// The rows of k or v of up to SIDE of the keys from `first` up to `end`.
void find_key_rows(const bundle *self, int input, int64_t first, int64_t end, row_set *rows);
// What is added to a query's scores of `count` keys: -inf for a key that its position or the mask hides.
void find_added(const bundle *self, int member, int64_t first_key, int count, double added[SIDE]);

#endif

// The register tile of matmul and conv2d. Compiled once for each compute type and instruction set.
//
// A tile is two vectors wide and has as many rows as leave registers for a row of b and an element of a: 12 where there
// are 32 registers, and 6 where there are 16. A step then loads less often than it multiplies and adds, and the sums
// are independent enough to hide that latency.
#include "number.h"

#if defined(__AVX512F__) || defined(__aarch64__)
#define ROWS 12
#else
#define ROWS 6
#endif
#define COLUMNS (2 * LANES)

typedef wrapping vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(number)), may_alias));

static void pack(void *panels, const void *row, int64_t columns, int64_t term, int64_t depth) {
    wrapping *to = (wrapping *)panels + term * COLUMNS;
    const wrapping *from = row;
    for (; columns >= COLUMNS; columns -= COLUMNS, from += COLUMNS, to += depth * COLUMNS)
        ((vector *)to)[0] = ((const vector *)from)[0], ((vector *)to)[1] = ((const vector *)from)[1];
    if (columns) {
        memset(to, 0, 2 * sizeof(vector));
        memcpy(to, from, (size_t)columns * sizeof *to);
    }
}

// Sums `height` rows, of which those past the product's own are dropped. The unrolled loops all run to ROWS, since
// clang unrolls them before it knows `height`.
SPECIALISED void multiply_tile(int height, const panel_product *product, int64_t column) {
    const wrapping *a = product->a, *start = product->start;
    const vector *b = (const vector *)((const wrapping *)product->b + column * product->depth);
    wrapping *c = (wrapping *)product->c + column;
    const int64_t rows = product->rows, pitch = product->c_pitch, columns = product->columns - column;
    for (int64_t row = 0; row < rows; row++) {
        __builtin_prefetch(c + row * pitch, 1);
        __builtin_prefetch(c + row * pitch + LANES, 1);
    }
    vector sums[ROWS][2];
#pragma GCC unroll 12
    for (int row = 0; row < ROWS; row++)
        sums[row][0] = sums[row][1] = (vector){0};
    for (int64_t term = 0; term < product->depth; term++, b += 2) {
#pragma GCC unroll 12
        for (int64_t row = 0; row < ROWS; row++) {
            if (row >= height)
                continue;
            sums[row][0] += a[row * PANEL_PITCH + term] * b[0];
            sums[row][1] += a[row * PANEL_PITCH + term] * b[1];
        }
    }
    // A copy that is indexed by variables, so that the sums themselves can stay in registers.
    vector tile[ROWS][2];
#pragma GCC unroll 12
    for (int row = 0; row < ROWS; row++)
        tile[row][0] = sums[row][0], tile[row][1] = sums[row][1];
    for (int64_t row = 0; row < rows && row < height; row++, c += pitch)
        if (columns >= COLUMNS)
            for (int half = 0; half < 2; half++)
                ((vector *)c)[half] = start ? tile[row][half] + start[row] : tile[row][half] + ((vector *)c)[half];
        else
            for (int64_t i = 0; i < columns; i++)
                c[i] = tile[row][i / LANES][i % LANES] + (start ? start[row] : c[i]);
}

static void multiply(const panel_product *product) {
    for (int64_t column = 0; column < product->columns; column += COLUMNS)
        if (product->rows > 2 * ROWS / 3)
            multiply_tile(ROWS, product, column);
        else if (product->rows > ROWS / 3)
            multiply_tile(2 * ROWS / 3, product, column);
        else
            multiply_tile(ROWS / 3, product, column);
}

static double burn(void) {
    enum { STEPS = 1 << 19, CHAINS = 2 * ROWS };
    // Volatile, so that the compiler can neither foresee the chains nor drop them.
    volatile wrapping unknown = 1;
    const vector factor = (vector){0} - unknown, term = (vector){0} + unknown;
    vector chains[CHAINS], total = {0};
#pragma GCC unroll 24
    for (int chain = 0; chain < CHAINS; chain++)
        chains[chain] = term * unknown;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int chain = 0; chain < CHAINS; chain++)
            chains[chain] = chains[chain] * factor + term;
    }
#pragma GCC unroll 24
    for (int chain = 0; chain < CHAINS; chain++)
        total += chains[chain];
    volatile vector kept = total;
    (void)kept;
    const int64_t flops = 2 * LANES * CHAINS * STEPS;
    return (double)flops;
}

const multiplier TYPED(multiplier) = {ROWS, COLUMNS, pack, multiply, burn};

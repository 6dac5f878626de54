// matmul, and conv2d as the product of its filters with the windows of x, which exist only as packed panels.
//
// A thread takes a block of the output. For each PANEL_DEPTH terms it packs the block's columns of b, which stay in the
// second-level cache, and then one tile's rows of a at a time, which stay in the first while they sweep those columns.
// Each sum is formed in the same order whatever the blocks and threads are.
#include "ops.h"

#include <stdlib.h>

#define BLOCK_ROWS 1024
#define BLOCK_ROW_BYTES 2048         // times PANEL_DEPTH, half a megabyte of b
#define MULTIPLY_ADDS_PER_ELEMENT 16 // that take as long as reading one

enum { OUT, A, B, BIAS };

typedef struct product {
    operand operands[NEST_OPERANDS]; // the bias has no data if there is none
    int64_t m, n, k;
    loop_nest batch;
    int64_t row_stride[NEST_OPERANDS]; // of b, from term to term
    loop_nest terms, columns;          // of a; of out and b
    bool convolves;
    conv_geometry conv;
    int64_t x_stride[4];

    const multiplier *multiplier;
    int64_t bytes; // of a number
    int64_t block_rows, block_columns, row_blocks, column_blocks;
    bool in_place; // the sums are formed in the output
    int shares;
    int64_t a_bytes, b_bytes, share_bytes; // a share's workspace is a's panel, b's panels and the block's sums
    char *workspace;
} product;

typedef struct block {
    int64_t offset[NEST_OPERANDS]; // of its matrices
    int64_t row, rows, column, columns;
    char *a_panel, *b_panels, *sums;
    int64_t pitch; // of the sums
} block;

// Row `term` of the windows: one channel and tap of x under each of the block's output pixels.
static void load_windows(const product *self, const block *part, int64_t term, char *row) {
    const window_axis *h = &self->conv.h, *w = &self->conv.w;
    int64_t channel = term / (h->window * w->window);
    int64_t top = term / w->window % h->window * h->dilation - h->before,
            left = term % w->window * w->dilation - w->before;
    // The output columns whose tap is inside x.
    int64_t inside = left < 0 ? divide_up(-left, w->stride) : 0;
    int64_t outside = w->input > left ? divide_up(w->input - left, w->stride) : 0;
    memset(row, 0, (size_t)(part->columns * self->bytes));
    // `line` is where in the block a line of the output starts.
    for (int64_t y = part->column / w->output, line = -(part->column % w->output); line < part->columns;
         y++, line += w->output) {
        int64_t input_y = top + y * h->stride, first = inside > -line ? inside : -line;
        int64_t count = smaller(smaller(outside, w->output), part->columns - line) - first;
        if (input_y < 0 || input_y >= h->input || count <= 0)
            continue;
        int64_t offset =
            channel * self->x_stride[1] + input_y * self->x_stride[2] + (left + first * w->stride) * self->x_stride[3];
        load_run(&self->operands[B], part->offset[B] + offset, count > 1 ? w->stride * self->x_stride[3] : 1, count,
                 row + (line + first) * self->bytes);
    }
}

static void pack_b(const product *self, const block *part, int64_t first_term, int64_t depth) {
    _Alignas(64) char buffer[BLOCK_ROW_BYTES];
    const walk columns = walk_over(&self->columns, part->column, self->n, INT64_MAX);
    for (int64_t term = first_term; term < first_term + depth; term++) {
        const void *row = buffer;
        if (self->convolves)
            load_windows(self, part, term, buffer);
        else
            row = read_run(&self->operands[B], part->offset[B] + term * self->row_stride[B] + columns.offset[B],
                           columns.stride[B], part->columns, buffer);
        self->multiplier->pack(part->b_panels, row, part->columns, term - first_term, depth);
    }
}

static void pack_a(const product *self, const block *part, int64_t first_row, int64_t rows, int64_t first_term,
                   int64_t depth) {
    for (walk run = walk_over(&self->terms, first_term, first_term + depth, depth); run.count; walk_on(&run, run.count))
        for (int64_t row = 0; row < rows; row++)
            load_run(&self->operands[A], part->offset[A] + (first_row + row) * self->row_stride[A] + run.offset[A],
                     run.stride[A], run.count,
                     part->a_panel + (row * PANEL_PITCH + run.visit - first_term) * self->bytes);
}

static void write_sums(const product *self, const block *part) {
    walk run = walk_over(&self->columns, part->column, part->column + part->columns, INT64_MAX);
    for (; run.count; walk_on(&run, run.count))
        for (int64_t row = 0; row < part->rows; row++)
            write_run(&self->operands[OUT],
                      part->offset[OUT] + (part->row + row) * self->row_stride[OUT] + run.offset[OUT], run.stride[OUT],
                      run.count, part->sums + (row * part->pitch + run.visit - part->column) * self->bytes);
}

static void multiply_block(const product *self, const block *part) {
    run_buffer start;
    memset(&start, 0, (size_t)(self->multiplier->tile_rows * self->bytes));
    // An empty contraction takes one pass too, which writes the sums' start.
    for (int64_t term = 0; term == 0 || term < self->k; term += PANEL_DEPTH) {
        int64_t depth = smaller(PANEL_DEPTH, self->k - term);
        pack_b(self, part, term, depth);
        for (int64_t row = 0; row < part->rows; row += self->multiplier->tile_rows) {
            int64_t rows = smaller(self->multiplier->tile_rows, part->rows - row);
            pack_a(self, part, part->row + row, rows, term, depth);
            if (term == 0 && self->operands[BIAS].data)
                load_run(&self->operands[BIAS], part->offset[BIAS] + (part->row + row) * self->row_stride[BIAS],
                         self->row_stride[BIAS], rows, &start);
            self->multiplier->multiply(
                &(panel_product){part->a_panel, part->b_panels, part->sums + row * part->pitch * self->bytes,
                                 term == 0 ? &start : NULL, rows, part->columns, depth, part->pitch});
        }
    }
    if (!self->in_place)
        write_sums(self, part);
}

static void multiply_blocks(const void *shared, int64_t first, int64_t end, int share) {
    const product *self = shared;
    block part = {.a_panel = self->workspace + share * self->share_bytes};
    part.b_panels = part.a_panel + self->a_bytes;
    part.pitch = self->in_place ? self->row_stride[OUT] : self->block_columns;
    for (int64_t number = first; number < end; number++) {
        for (int which = 0; which < NEST_OPERANDS; which++)
            part.offset[which] = nest_offset(&self->batch, which, number / self->column_blocks / self->row_blocks);
        part.row = number / self->column_blocks % self->row_blocks * self->block_rows;
        part.column = number % self->column_blocks * self->block_columns;
        part.rows = smaller(self->block_rows, self->m - part.row);
        part.columns = smaller(self->block_columns, self->n - part.column);
        part.sums = self->in_place
                        ? address(&self->operands[OUT], part.offset[OUT] + part.row * part.pitch + part.column)
                        : part.b_panels + self->b_bytes;
        multiply_block(self, &part);
    }
}

static int64_t block_count(const product *self) {
    return nest_count(&self->batch) * self->row_blocks * self->column_blocks;
}

// Blocks are as large as the caches allow, and then cut along their longer side until the threads have even work.
static void choose_blocks(product *self) {
    const int64_t tile_rows = self->multiplier->tile_rows, tile_columns = self->multiplier->tile_columns;
    int64_t row_cuts = divide_up(self->m, BLOCK_ROWS), column_cuts = divide_up(self->n, BLOCK_ROW_BYTES / self->bytes);
    for (;;) {
        self->block_rows = divide_up(divide_up(self->m, row_cuts), tile_rows) * tile_rows;
        self->block_columns = divide_up(divide_up(self->n, column_cuts), tile_columns) * tile_columns;
        self->row_blocks = divide_up(self->m, self->block_rows);
        self->column_blocks = divide_up(self->n, self->block_columns);
        if (block_count(self) % self->shares == 0 || block_count(self) >= (int64_t)8 * self->shares)
            return;
        if (self->block_columns > tile_columns &&
            (self->block_columns >= self->block_rows || self->block_rows == tile_rows))
            column_cuts++;
        else if (self->block_rows > tile_rows)
            row_cuts++;
        else
            return;
    }
}

static assay_status plan_product(const assay_call *call, product *self, assay_plan *plan, assay_error *error) {
    const operand *out = &self->operands[OUT];
    self->operands[OUT] = operand_of(call, call->outputs[0]);
    self->multiplier = out->set->multiplier[out->storage.compute];
    self->bytes = out->arithmetic->bytes;
    self->in_place = out->storage.native && self->columns.rank == 1 && self->columns.stride[OUT][0] == 1;
    self->shares =
        shares_for((double)assay_element_count(call->outputs[0]) * (1 + (double)self->k / MULTIPLY_ADDS_PER_ELEMENT));
    choose_blocks(self);
    self->shares = (int)smaller(self->shares, block_count(self));
    self->a_bytes = self->multiplier->tile_rows * PANEL_PITCH * self->bytes;
    self->b_bytes = smaller(self->k, PANEL_DEPTH) * self->block_columns * self->bytes;
    self->share_bytes =
        self->a_bytes + self->b_bytes + (self->in_place ? 0 : self->block_rows * self->block_columns * self->bytes);
    plan->workspace_bytes = (size_t)(self->shares * self->share_bytes);
    plan->data = malloc(sizeof *self);
    if (!plan->data)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "no memory for the plan of a %s", call->op);
    memcpy(plan->data, self, sizeof *self);
    return ASSAY_OK;
}

assay_status prepare_matmul(const assay_call *call, assay_plan *plan, assay_error *error) {
    if (assay_element_count(call->outputs[0]) == 0)
        return ASSAY_OK;
    matmul_geometry shape = matmul_geometry_of(call);
    product self = {.m = shape.m,
                    .n = shape.n,
                    .k = shape.k,
                    .batch = shape.batch,
                    .row_stride = {shape.out.row, shape.a.row, shape.b.row}};
    nest_push(&self.terms, shape.k, (int64_t[NEST_OPERANDS]){[A] = shape.a.column});
    nest_push(&self.columns, shape.n, (int64_t[NEST_OPERANDS]){[OUT] = shape.out.column, [B] = shape.b.column});
    return plan_product(call, &self, plan, error);
}

assay_status prepare_conv2d(const assay_call *call, assay_plan *plan, assay_error *error) {
    if (assay_element_count(call->outputs[0]) == 0)
        return ASSAY_OK;
    const conv_geometry conv = conv_geometry_of(call);
    const int64_t *out = call->outputs[0]->strides, *x = call->inputs[0]->strides, *w = call->inputs[1]->strides;
    const int64_t bias = call->inputs[2] ? call->inputs[2]->strides[0] : 0;
    product self = {.m = conv.filters,
                    .n = conv.h.output * conv.w.output,
                    .k = conv.channels * conv.h.window * conv.w.window,
                    .row_stride = {out[1], w[0], 0, bias},
                    .convolves = true,
                    .conv = conv,
                    .x_stride = {x[0], x[1], x[2], x[3]}};
    nest_push(&self.batch, conv.batch, (int64_t[]){out[0], 0, x[0], 0});
    nest_push(&self.batch, conv.groups,
              (int64_t[]){self.m * out[1], self.m * w[0], conv.channels * x[1], self.m * bias});
    for (int axis = 1; axis < 4; axis++)
        nest_push(&self.terms, call->inputs[1]->shape[axis], (int64_t[NEST_OPERANDS]){[A] = w[axis]});
    for (int axis = 2; axis < 4; axis++)
        nest_push(&self.columns, call->outputs[0]->shape[axis], (int64_t[NEST_OPERANDS]){[OUT] = out[axis]});
    return plan_product(call, &self, plan, error);
}

assay_status run_product(const assay_call *call, assay_error *error) {
    (void)error;
    if (!call->plan)
        return ASSAY_OK;
    product self = *(const product *)call->plan;
    self.workspace = call->workspace;
    self.operands[OUT] = operand_of(call, call->outputs[0]);
    self.operands[A] = operand_of(call, call->inputs[self.convolves ? 1 : 0]);
    self.operands[B] = operand_of(call, call->inputs[self.convolves ? 0 : 1]);
    if (self.convolves && call->inputs[2])
        self.operands[BIAS] = operand_of(call, call->inputs[2]);
    share_out(multiply_blocks, &self, block_count(&self), self.shares);
    return ASSAY_OK;
}

void release_product(const assay_call *call) {
    free(call->plan);
}

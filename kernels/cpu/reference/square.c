// Products of up to 64 rows with 64 others, in f64.
#include "square.h"

static void clear(square *self, int rows, int64_t columns) {
    for (int row = 0; row < rows; row++)
        memset(self->at[row], 0, (size_t)whole_strips(columns) * sizeof(double));
}

// Widens some columns of each row, and fills their last strip with zeros.
static void widen(const row_set *from, int64_t first, int count, square *to) {
    const DLTensor *tensor = from->tensor;
    assay_dtype dtype = assay_dtype_of(tensor);
    int64_t stride = tensor->strides[tensor->ndim - 1];
    for (int row = 0; row < from->count; row++) {
        load_run(dtype, tensor->data, from->offsets[row] + first * stride, stride, count, (assay_value *)to->at[row]);
        if (count % STRIP)
            memset(to->at[row] + count, 0, (size_t)(STRIP - count % STRIP) * sizeof(double));
    }
}

static void transpose(const square *restrict from, int rows, int columns, square *restrict to) {
    if (rows % STRIP)
        clear(to, columns, rows);
    for (int column = 0; column < columns; column++)
        for (int row = 0; row < rows; row++)
            to->at[column][row] = from->at[row][column];
}

// The forms come in their order, and each can be made from the one before.
VECTORIZED static void change_form(square *self, int rows, int columns, element_form form) {
    for (int row = 0; row < rows; row++)
        for (int first = 0; first < columns; first += STRIP)
#pragma omp simd
            for (int i = 0; i < STRIP; i++) {
                double element = self->at[row][first + i];
                self->at[row][first + i] = form == ITS_SQUARE ? element * element : fabs(element);
            }
}

VECTORIZED static void add_product(double *restrict sums, int64_t pitch, const square *left, const square *right,
                                   int rows, int terms, int columns, const square *scores) {
    for (int first = 0; first < columns; first += STRIP)
        for (int row = 0; row < rows; row++) {
            double strip[STRIP];
            for (int i = 0; i < STRIP; i++)
                strip[i] = sums[row * pitch + first + i];
            for (int term = 0; term < terms; term++) {
                if (scores && scores->at[row][term] == -INFINITY)
                    continue;
#pragma omp simd
                for (int i = 0; i < STRIP; i++)
                    strip[i] = fma(left->at[row][term], right->at[term][first + i], strip[i]);
            }
            for (int i = 0; i < STRIP; i++)
                sums[row * pitch + first + i] = strip[i];
        }
}

void multiply_rows(const row_set *a, const row_set *b, square *products, square *magnitudes) {
    int64_t length = a->tensor->shape[a->tensor->ndim - 1];
    square left, right;
    clear(products, a->count, b->count);
    if (magnitudes)
        clear(magnitudes, a->count, b->count);
    for (int64_t first = 0; first < length; first += SIDE) {
        int terms = (int)lesser(SIDE, length - first);
        widen(b, first, terms, &left);
        transpose(&left, b->count, terms, &right);
        widen(a, first, terms, &left);
        add_product((double *)products, PITCH, &left, &right, a->count, terms, b->count, NULL);
        if (!magnitudes)
            continue;
        change_form(&left, a->count, terms, ITS_MAGNITUDE);
        change_form(&right, terms, b->count, ITS_MAGNITUDE);
        add_product((double *)magnitudes, PITCH, &left, &right, a->count, terms, b->count, NULL);
    }
}

void clear_sums(const weighted_sums *self) {
    for (int sum = 0; sum < self->count; sum++)
        memset(self->each[sum].sums, 0, (size_t)self->rows * (size_t)whole_strips(self->columns) * sizeof(double));
}

void add_to_sums(const weighted_sums *self, const row_set *factors, const square *scores) {
    square right;
    for (int64_t first = 0; first < self->columns; first += SIDE) {
        int columns = (int)lesser(SIDE, self->columns - first);
        widen(factors, self->first_column + first, columns, &right);
        for (int sum = 0; sum < self->count; sum++) {
            if (self->forms[sum] != (sum ? self->forms[sum - 1] : AS_IT_IS))
                change_form(&right, factors->count, columns, self->forms[sum]);
            weighted_sum *own = &self->each[sum];
            add_product(own->sums + first, whole_strips(self->columns), &own->coefficients, &right, self->rows,
                        factors->count, columns, scores);
        }
    }
}

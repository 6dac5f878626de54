// A matrix as a factor of Hopper's product.
#ifndef KERNELS_CUDA_MATMUL_FACTOR_H
#define KERNELS_CUDA_MATMUL_FACTOR_H

#include "tiles.cuh"

// The rows of a or the columns of b, with elements of 1 or 2 bytes. A batch has an inner and an outer axis.
struct strided_lines {
    const void *data;
    int element_bytes;
    int64_t lines, line_stride, terms, term_stride;
    int64_t matrices[2] = {1, 1}, matrix_strides[2] = {0, 0};
    bool in_groups = false; // so that a tile may start at any line
};

inline strided_lines rows_of(const DLTensor *a) {
    int last = a->ndim - 1;
    return {a->data,         int(assay_element_bytes(a)), a->shape[last - 1], a->strides[last - 1], a->shape[last],
            a->strides[last]};
}

inline strided_lines columns_of(const DLTensor *b) {
    strided_lines rows = rows_of(b);
    return {rows.data, rows.element_bytes, rows.terms, rows.term_stride, rows.lines, rows.line_stride};
}

// wgmma reads bytes only along k. A box must start on 16 bytes, which across k the first line of a group may not.
inline bool is_read_along_k(const strided_lines &from) {
    return from.element_bytes == 1 || from.in_groups || from.lines == 1 ||
           (from.terms > 1 && std::abs(from.term_stride) <= std::abs(from.line_stride));
}

struct mapped_factor {
    static constexpr bool MAY_PAIR = true;
    // The engine is slow to fill lines that lie outside a tensor, so the last lines along k have a smaller box.
    CUtensorMap map, edge;
    int edge_line, end_line; // where that box starts, and where the lines end
    bool along_k, has_matrices[2];
    int pair, box_lines, step_terms, bytes;

    // What a tile fetches. Across k, that is whole boxes.
    DEVICE int lines_from(int first_line) const {
        int lines = max(min(bytes / LINE_BYTES, end_line - first_line), 0);
        return along_k ? lines : (lines + BOX_SIDE - 1) / BOX_SIDE * BOX_SIDE;
    }

    DEVICE auto reader(const tile &at, int first_line) const {
        int own = pair == 2 ? rank_in_cluster() * box_lines : 0, apart = pair * box_lines,
            lines = lines_from(first_line);
        int2 matrix = make_int2(has_matrices[0] ? at.matrix.x : 0, has_matrices[1] ? at.matrix.y : 0);
        return [=, pair = pair, along_k = along_k, step_terms = step_terms](char *to, int step, phase_barrier *done) {
#pragma unroll 1
            for (int line = own; line < lines; line += apart) {
                int side = first_line + line, term = step * step_terms;
                int4 corner = make_int4(along_k ? term : side, along_k ? side : term, matrix.x, matrix.y);
                const CUtensorMap &boxes = side == edge_line ? edge : map;
                if (pair == 2)
                    fetch_box_for_pair(to + line * LINE_BYTES, boxes, corner, done);
                else
                    fetch_box(to + line * LINE_BYTES, boxes, corner, done);
            }
        };
    }
};

DEVICE int bytes_of_step(const mapped_factor &factor, int first_line) {
    return factor.lines_from(first_line) * LINE_BYTES;
}

// Maps the factors of a call. One that the copy engine cannot address, or wgmma not read, is first copied to the
// workspace. Given a plan, it only counts the bytes that this needs.
struct factor_mapper {
    const assay_call *call;
    assay_plan *plan;
    size_t workspace_bytes = 0;

    // A tile has `side` of the lines, which `pair` blocks share.
    bool map(mapped_factor *factor, const strided_lines &from, int side, int pair = 1);

    // Whether any factor is a copy.
    bool finish() const {
        if (plan)
            plan->workspace_bytes = workspace_bytes;
        return workspace_bytes > 0;
    }
};

#endif

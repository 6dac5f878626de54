// matmul and grouped_matmul of f16 and bf16 on Hopper. A tile of 128x256 is the most that the registers hold. Smaller
// ones fill the card where the output is small, and those of 64 rows stream a weight past a few tokens.
#include "factor.h"
#include "kernels.h"
#include "product.cuh"

namespace {

template <int Columns> using wide_tile = tile_shape<2, Columns, 1>;
template <int Columns> using narrow_tile = tile_shape<2, Columns, 2>;

struct strided_output {
    matrix_strides strides;
    int64_t batch_strides[2];
    line_values row_bias, column_bias;
};

assay_status multiply_halves(const assay_call *call, const product_extents &size, const strided_lines &a,
                             const strided_lines &b, const strided_output &out, assay_plan *plan, assay_error *error) {
    product<mapped_factor, mapped_factor, half_terms> work = {.size = size};
    work.size.b_is_across_k = !is_read_along_k(b);
    factor_mapper mapper = {call, plan};
    auto describe = [&] {
        if (!mapper.map(&work.a, a, work.cut.rows) || !mapper.map(&work.b, b, work.cut.columns, work.cut.pair))
            return false;
        work.terms = {call->dtype == ASSAY_F16, work.a.along_k, work.b.along_k};
        work.out = tile_output_of(call->outputs[0], size, work.cut, out.strides.row, out.strides.column,
                                  out.batch_strides[0], out.batch_strides[1]);
        work.out.row_bias = out.row_bias;
        work.out.column_bias = out.column_bias;
        work.follows_repack = mapper.finish();
        return true;
    };
    return multiply<wide_tile<256>, wide_tile<240>, wide_tile<224>, wide_tile<208>, wide_tile<192>, wide_tile<176>,
                    wide_tile<160>, wide_tile<144>, narrow_tile<128>, narrow_tile<112>, narrow_tile<96>,
                    narrow_tile<64>, tile_shape<1, 128, 2>, tile_shape<1, 64, 2>>(call, work, !plan, error, describe);
}

// The rows of a batch that shares one b are those of one taller matrix.
void fold_batch_into_rows(matmul_geometry *g) {
    int64_t a_stride = innermost_stride(g->batch, 1), out_stride = innermost_stride(g->batch, 0);
    bool follows = g->m == 1 || (a_stride == g->m * g->a.row && out_stride == g->m * g->out.row);
    if (g->batch.rank == 0 || innermost_stride(g->batch, 2) != 0 || !follows)
        return;
    if (g->m == 1) {
        g->a.row = a_stride;
        g->out.row = out_stride;
    }
    g->m *= g->batch.extent[--g->batch.rank];
}

} // namespace

assay_status biased_matmul_of_halves(const assay_call *call, const DLTensor *row_bias, assay_plan *plan,
                                     assay_error *error) {
    matmul_geometry g = matmul_geometry_of(call);
    if (!row_bias)
        fold_batch_into_rows(&g);
    strided_lines a = {call->inputs[0]->data, 2, g.m, g.a.row, g.k, g.a.column};
    strided_lines b = {call->inputs[1]->data, 2, g.n, g.b.column, g.k, g.b.row};
    strided_output out = {.strides = g.out, .row_bias = line_values_of(row_bias)};
    for (int axis = 0; axis < std::min(g.batch.rank, 2); axis++) {
        int loop = g.batch.rank - 1 - axis;
        a.matrices[axis] = b.matrices[axis] = g.batch.extent[loop];
        out.batch_strides[axis] = g.batch.stride[0][loop];
        a.matrix_strides[axis] = g.batch.stride[1][loop];
        b.matrix_strides[axis] = g.batch.stride[2][loop];
    }
    // A column-major output is computed as its transpose, b'a'.
    if (g.m > 1 && g.out.row == 1 && (g.out.column != 1 || g.n == 1)) {
        std::swap(a, b);
        std::swap(out.row_bias, out.column_bias);
        std::swap(out.strides.row, out.strides.column);
    }
    product_extents size;
    if (g.batch.rank > 2 ||
        !set_extents(&size, a.lines, b.lines, divide_up(g.k, BOX_SIDE), a.matrices[0], a.matrices[1]))
        return assay_fail(error, ASSAY_UNSUPPORTED,
                          "it takes no empty or vast product, and two axes of a batch at most");
    return multiply_halves(call, size, a, b, out, plan, error);
}

assay_status matmul_of_halves(const assay_call *call, assay_plan *plan, assay_error *error) {
    return biased_matmul_of_halves(call, nullptr, plan, error);
}

assay_status grouped_matmul_of_halves(const assay_call *call, assay_plan *plan, assay_error *error) {
    const DLTensor *weights = call->inputs[1], *starts = call->inputs[2], *out = call->outputs[0];
    strided_lines a = rows_of(call->inputs[0]), b = columns_of(weights);
    a.in_groups = true;
    b.matrices[0] = weights->shape[0];
    b.matrix_strides[0] = weights->strides[0];
    product_extents size;
    if (!set_extents(&size, a.lines, b.lines, divide_up(a.terms, BOX_SIDE), b.matrices[0]))
        return assay_fail(error, ASSAY_UNSUPPORTED, "it takes no empty or vast product");
    size.starts = static_cast<const int32_t *>(starts->data);
    size.starts_stride = starts->strides[0];
    return multiply_halves(call, size, a, b, {{out->strides[0], out->strides[1]}}, plan, error);
}

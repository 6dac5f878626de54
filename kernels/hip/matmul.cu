// matmul, on the ordinary arithmetic units.
#include "ops.h"
#include "product.h"

namespace {

product_plan plan_of(const assay_call *call, const matmul_geometry &geometry) {
    return product_plan_of(call, nest_count(&geometry.batch), geometry.m, geometry.n, geometry.k);
}

} // namespace

assay_status prepare_matmul(const assay_call *call, assay_plan *plan, assay_error *) {
    plan->workspace_bytes = plan_of(call, matmul_geometry_of(call)).workspace_bytes(call->dtype);
    return ASSAY_OK;
}

assay_status run_matmul(const assay_call *call, assay_error *error) {
    matmul_geometry geometry = matmul_geometry_of(call);
    with_number(call->dtype, [&](auto format) {
        using Format = decltype(format);
        using bits = typename Format::bits;
        auto out = matmul_output_of<Format>(call, geometry);
        out.partials = static_cast<typename Format::wide *>(call->workspace);
        launch_product(call->stream, plan_of(call, geometry), out,
                       matrix_factor_of<bits>(call->inputs[0]->data, geometry.m, geometry.a.row, geometry.a.column),
                       matrix_factor_of<bits>(call->inputs[1]->data, geometry.n, geometry.b.column, geometry.b.row));
    });
    return launch_status(call, error);
}

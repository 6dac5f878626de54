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
    loop_nest columns = nest_empty();
    int64_t column_stride[NEST_OPERANDS] = {geometry.out.column};
    nest_push(&columns, geometry.n, column_stride);
    with_number(call->dtype, [&](auto format) {
        using Format = decltype(format);
        using bits = typename Format::bits;
        product_output<Format> out = {device_nest_of<4>(geometry.batch), call->outputs[0]->data,
                                      assay_dtype_of(call->outputs[0]) != call->dtype, geometry.out.row,
                                      device_nest_of<1>(columns)};
        out.partials = static_cast<typename Format::wide *>(call->workspace);
        launch_product(call->stream, plan_of(call, geometry), out,
                       matrix_factor_of<bits>(call->inputs[0]->data, geometry.m, geometry.a.row, geometry.a.column),
                       matrix_factor_of<bits>(call->inputs[1]->data, geometry.n, geometry.b.column, geometry.b.row));
    });
    return launch_status(call, error);
}

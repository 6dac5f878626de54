// The elementwise ops of an instruction or two. They are kept apart from the functions, which need more registers.
#include "elementwise.h"
#include "operations.h"

assay_status run_binary_arithmetic(const assay_call *call, assay_error *error) {
    with_number(call->dtype, [&](auto format) {
        using wide = typename decltype(format)::wide;
        binary_arithmetic<wide> family = {variant_of<assay_operation>(call),
                                          static_cast<wide>(assay_real_of(call, "alpha")),
                                          static_cast<wide>(assay_real_of(call, "beta"))};
        launch_binary<decltype(format)>(call, family);
    });
    return launch_status(call, error);
}

assay_status run_unary_arithmetic(const assay_call *call, assay_error *error) {
    with_number(call->dtype, [&](auto format) {
        using wide = typename decltype(format)::wide;
        launch_unary<decltype(format)>(call, unary_arithmetic<wide>{variant_of<assay_operation>(call)});
    });
    return launch_status(call, error);
}

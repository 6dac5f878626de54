// Division, roots and the transcendental functions, from the vendor's accurate maths library.
#include "elementwise.h"
#include "operations.h"

assay_status run_binary_function(const assay_call *call, assay_error *error) {
    with_float(call->dtype, [&](auto format) {
        using wide = typename decltype(format)::wide;
        launch_binary<decltype(format)>(call, binary_function<wide>{variant_of<assay_operation>(call)});
    });
    return launch_status(call, error);
}

assay_status run_unary_function(const assay_call *call, assay_error *error) {
    with_float(call->dtype, [&](auto format) {
        using wide = typename decltype(format)::wide;
        launch_unary<decltype(format)>(call, unary_function<wide>{variant_of<assay_operation>(call)});
    });
    return launch_status(call, error);
}

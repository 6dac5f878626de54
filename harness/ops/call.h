// A call of an op, apart from any memory: its validation, its cost, and the form in which plugins see it.
#ifndef OPS_CALL_H
#define OPS_CALL_H

#include "core/tensor.h"
#include "ops/ops.h"

#define MAX_OPERANDS (ASSAY_MAX_INPUTS + ASSAY_MAX_OUTPUTS)

typedef struct call {
    const assay_op *op;
    assay_dtype dtype;
    tensor operands[MAX_OPERANDS];
    assay_attribute attributes[ASSAY_MAX_ATTRIBUTES]; // in the op's order; an absent one has a NULL name
} call;

// A call with addresses. It points into itself and into the call, so neither may move.
typedef struct bound_call {
    assay_call abi;
    DLTensor views[MAX_OPERANDS];
    const DLTensor *operands[MAX_OPERANDS];
    const assay_attribute *attributes[ASSAY_MAX_ATTRIBUTES];
} bound_call;

// `origins` has the origin of each storage, by its number, or is NULL for a call with no data.
void call_bind(const call *call, char *const *origins, bound_call *bound);

// Checks the inputs and attributes, and describes the outputs.
assay_status call_infer(const call *call, assay_shape outputs[ASSAY_MAX_OUTPUTS], assay_error *error);
// Checks all but the values of indices.
assay_status call_validate(const call *call, assay_error *error);
// Checks the values that an operand with the role ASSAY_INDICES holds in host memory.
assay_status call_validate_indices(const call *call, const DLTensor *indices, assay_error *error);
// The extent of the axis that the call's indices count along.
int64_t call_index_extent(const call *call);

// The fewest bytes that a valid call must move, and its floating-point operations.
void call_cost(const call *call, double *bytes, double *flops);

phrase attribute_phrase(const assay_attribute *attribute);

#endif

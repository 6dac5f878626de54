// What the two kernels of the op `fused` share.
#ifndef KERNELS_HIP_FUSED_H
#define KERNELS_HIP_FUSED_H

#include "common/fusion.h"
#include "operations.h"
#include "pack.h"
#include "small_nest.h"

template <class Wide> struct device_program {
    int length;
    instruction instructions[ASSAY_MAX_NODES];
    Wide constants[ASSAY_MAX_NODES];
};

template <class Wide> device_program<Wide> device_program_of(const fusion_program &program) {
    device_program<Wide> narrowed = {program.length};
    for (int at = 0; at < program.length; at++) {
        narrowed.instructions[at] = program.instructions[at];
        narrowed.constants[at] = static_cast<Wide>(program.constants[at]);
    }
    return narrowed;
}

// It is false, and launches nothing, if the call does not suit the kernel of fused_rows.cu.
bool launch_fused_rows(const assay_call *call, const fusion_layout &layout, const fusion_program &program);

#endif

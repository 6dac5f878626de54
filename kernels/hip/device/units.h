// The probe that finds a multiprocessor whose results differ from the others'.
#ifndef KERNELS_HIP_DEVICE_UNITS_H
#define KERNELS_HIP_DEVICE_UNITS_H

#include <assay/probes.h>

assay_status test_unit(const assay_call *call, const assay_unit_test *work, assay_error *error);

#endif

// The probes of a device whose memory the host can address.
#ifndef KERNELS_CPU_PROBES_H
#define KERNELS_CPU_PROBES_H

#include <assay/probes.h>

extern const assay_probes host_probes;

#endif

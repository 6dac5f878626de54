// The probes of a real card's links: to its memory, and to the other cards.
#ifndef KERNELS_HIP_DEVICE_LINKS_H
#define KERNELS_HIP_DEVICE_LINKS_H

#include <assay/probes.h>

double peak_bytes_per_second(const assay_call *call);
assay_status visit_peer(const assay_call *call, assay_round_trip *trip, assay_error *error);
assay_status exchange(const assay_call *call, assay_exchange *work, assay_error *error);

#endif

// Blocks of host memory between inaccessible pages, for every device whose memory is the host's.
#ifndef KERNELS_CPU_MAPPING_H
#define KERNELS_CPU_MAPPING_H

#include <assay/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

// These three fit the fields of an assay_device, and ignore `context`.

// The block is whole pages of zeros, which cost nothing until they are touched.
assay_status map_fenced_block(void *context, size_t bytes, assay_block *block, assay_error *error);
void unmap_fenced_block(void *context, const assay_block *block);
// What this process can still touch without swapping or passing the limit of a control group.
int64_t available_host_bytes(void *context);

#ifdef __cplusplus
}
#endif
#endif

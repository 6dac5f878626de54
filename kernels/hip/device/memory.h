// Blocks of GPU memory, fenced by unmapped addresses where the driver can map memory.
#ifndef KERNELS_HIP_DEVICE_MEMORY_H
#define KERNELS_HIP_DEVICE_MEMORY_H

#include <assay/plugin.h>

struct memory_mapper;

// NULL where blocks cannot be fenced, or when ASSAY_PLAIN_MEMORY is set. The functions below take that too.
memory_mapper *open_mapper(int index);
void close_mapper(memory_mapper *mapper);

assay_status allocate_block(const memory_mapper *mapper, size_t bytes, assay_block *block, assay_error *error);
void release_block(const memory_mapper *mapper, const assay_block *block);

#endif

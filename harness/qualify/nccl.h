// NCCL, or AMD's RCCL, which has the same functions. It is loaded at run time, so what is needed of it is stated here.
#ifndef QUALIFY_NCCL_H
#define QUALIFY_NCCL_H

#include "device/device.h"

typedef struct nccl_id {
    unsigned char bytes[128];
} nccl_id;

enum { NCCL_SUM = 0, NCCL_BYTE = 1, NCCL_F32 = 7 };

// Each function returns 0 for success.
typedef struct nccl {
    phrase name; // with its version
    int (*get_version)(int *version);
    const char *(*get_error_string)(int result);
    int (*get_unique_id)(nccl_id *id);
    int (*comm_init_rank)(void **communicator, int ranks, nccl_id id, int rank);
    int (*comm_destroy)(void *communicator);
    int (*group_start)(void);
    int (*group_end)(void);
    int (*all_reduce)(const void *from, void *to, size_t count, int dtype, int op, void *communicator, void *stream);
    int (*all_gather)(const void *from, void *to, size_t count, int dtype, void *communicator, void *stream);
    int (*send)(const void *from, size_t count, int dtype, int peer, void *communicator, void *stream);
    int (*recv)(void *to, size_t count, int dtype, int peer, void *communicator, void *stream);
} nccl;

// Loads the file that ASSAY_NCCL names, or else the library for the device's kind. ASSAY_UNSUPPORTED if there is none,
// and ASSAY_BAD_INPUT if the named one will not do.
assay_status nccl_load(nccl *nccl, const device *device, assay_error *error);
// Turns the result of `what` into a status.
assay_status nccl_status(const nccl *nccl, int result, const char *what, assay_error *error);

#endif

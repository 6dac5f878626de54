// The emulator's stream: all that its device shares with the plugins whose kernels run on it.
#ifndef KERNELS_HIP_EMU_QUEUE_H
#define KERNELS_HIP_EMU_QUEUE_H

#include <assay/plugin.h>

typedef struct emu_queue {
    int wave_size;
    uint64_t schedule; // the state of the generator that shuffles blocks, waves and lanes
    char fault[512];   // the first since the last report, or empty; launches do nothing while there is one
} emu_queue;

static inline assay_status emu_report_fault(emu_queue *queue, assay_error *error) {
    if (queue->fault[0] == '\0')
        return ASSAY_OK;
    assay_fail(error, ASSAY_DEVICE_FAULT, "emulator: %s", queue->fault);
    queue->fault[0] = '\0';
    return ASSAY_DEVICE_FAULT;
}

#endif

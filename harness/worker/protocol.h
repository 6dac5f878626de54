// What the supervisor asks of a worker process, and what it gets back. All of it passes as plain bytes.
#ifndef WORKER_PROTOCOL_H
#define WORKER_PROTOCOL_H

#include "cases/case.h"
#include "device/device.h"
#include "judge/finding.h"
#include "results/result.h"

#define MAX_BACKENDS 8
#define MAX_USER_PLUGINS 8

typedef enum backend_choice {
    BACKENDS_OWN, // assay's own, or the user's plugins' if there are any; `reference` for golden files
    BACKENDS_ALL, // those and the vendors'
    BACKENDS_NAMED,
    BACKENDS_SURVEYED // all, also on a device for which the user's plugins have none
} backend_choice;

// The first message to a worker.
typedef struct settings {
    device_name device;
    backend_choice choice;
    int backend_count, plugin_count;
    char backends[MAX_BACKENDS][64];
    path plugins[MAX_USER_PLUGINS];
    double timeout;       // seconds, for one run of a kernel
    bool measures;        // the greeting is to have the device's ceilings
    bool spares_portable; // the backend `hip` leaves out the long calls that another of assay's own takes
} settings;

typedef struct job {
    int64_t seed;      // unless the line has its own
    unsigned backends; // a bit for each, by its place in the worker's greeting
    int threads, repeats;
    bool is_golden, only_fill;
    bool saves;                               // a golden file at the path that follows the text's NUL
    char text[MAX_LINE_BYTES + PATH_MAX + 2]; // a case line, or the path of a golden file
} job;

// What became of a job on one backend.
typedef struct answer {
    outcome outcome;
    int64_t seed; // of the last repeat that ran
    double bound_used, seconds;
    int64_t peak_bytes; // of device memory: the operands, the workspace, and the most that the kernel had allocated
    assay_contract contract;
    assay_contract remedy; // under which a failure would pass; its size is 0 where there is none
    bool is_vacuous;       // a pass that says nothing of the kernel: its tensors were empty, or assay made the refusal
    bool timed;
    measurement measurement;
    assay_dtype dtype;
    double copy_rate, flop_rate; // the ceilings that a timed case was held against
    finding finding;
    char output[2048]; // the end of what a worker printed before it died
} answer;

// Where a worker is, in memory that it shares with the supervisor, so that a crash or a hang can be put down to
// someone.
typedef struct heartbeat {
    volatile uint64_t step;  // counts what it has begun
    volatile double allowed; // seconds for this step; 0 while it waits for a job
    volatile int backend;    // -1 while no backend's code runs
    volatile int64_t seed;
    char doing[96];
    char last_words[2048];
} heartbeat;

// The worker's end of the socket, and the heartbeat's memory. They lie above the descriptors that a plugin may close.
enum { WORKER_SOCKET = 250, WORKER_HEARTBEAT = 251 };

#endif

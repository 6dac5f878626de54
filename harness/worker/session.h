// What a worker process keeps open from case to case: plugins, a device, its backends and memory.
#ifndef WORKER_SESSION_H
#define WORKER_SESSION_H

#include "device/dispatch.h"
#include "worker/process_state.h"
#include "worker/protocol.h"
#include <setjmp.h>

typedef struct session {
    const settings *settings;
    int socket; // to the supervisor
    heartbeat *heartbeat;
    jmp_buf *way_out; // for a fault, where the process is not assay's to end
    registry registry;
    device device, host;
    backend backends[MAX_BACKENDS]; // the chosen ones
    int backend_count;
    backend offered[2 * MAX_BACKENDS]; // all that are loaded for the device, for their ceilings
    int offered_count;
    pool pool;
    double pooled_for;                             // the bytes of the case that the large buffers were made for
    double copy_rate, flop_rates[ASSAY_DTYPE_END]; // 0 until they are measured
    // With users' plugins, each of their backends runs in the state that it has made, and all else in assay's own.
    process_state own_state, plugin_states[MAX_USER_PLUGINS], backend_states[MAX_BACKENDS];
    int active_backend; // whose state holds; -1 for assay's
    int standard_streams[3];
} session;

// Takes its settings from the socket. False where no supervisor is there.
bool session_join(session *session, settings *settings, int socket, heartbeat *heartbeat);
// Joins the supervisor that started this process.
bool session_connect(session *session, settings *settings);
// The first step of session_open, which is all that the ops of the plugins need.
assay_status session_load_plugins(session *session, assay_error *error);
assay_status session_open(session *session, assay_error *error);
void session_close(session *session);
// Measures the rate of a copy and those of some dtypes, unless it has them.
assay_status session_measure(session *session, unsigned dtypes, assay_error *error);

// Tells the supervisor whose code runs now, allows it that many timeouts, and gives it its state of the process.
void session_signal(session *session, int backend, const char *doing, double timeouts);
// Tells it that the worker waits for a message.
void session_rest(session *session);
// Set-up, such as compiling or searching for an algorithm, and the harness's own work get longer than a kernel does.
enum { SETUP_TIMEOUTS = 10 };
// Ends the process after a fault that leaves the device unusable. The supervisor reports it and starts another.
_Noreturn void session_abandon(const session *session, const assay_error *error);

#endif

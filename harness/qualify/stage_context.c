// What a stage works with, in the process that it has to itself.
#include "qualify/stage_context.h"

#include "device/abi.h"
#include "device/numa.h"
#include <dlfcn.h>
#include <sys/socket.h>

static assay_status find_probes(stage_context *stage, assay_error *error) {
    Dl_info plugin;
    void *library = dladdr((const void *)stage->device->driver->open, &plugin)
                        ? dlopen(plugin.dli_fname, RTLD_NOW | RTLD_NOLOAD)
                        : NULL;
    const assay_probes *(*entry)(void) = NULL;
    if (!library || !(*(void **)&entry = dlsym(library, "assay_probes_entry")))
        return assay_fail(error, ASSAY_UNSUPPORTED, "the device's plugin does not define assay_probes_entry");
    const assay_probes *theirs = entry(), *probes = &stage->probes;
    if (theirs && theirs->size >= FIRST_SIZE_assay_probes)
        memcpy(&stage->probes, theirs, (size_t)smaller((int64_t)theirs->size, sizeof *theirs));
    if (probes->sweep && probes->stream && probes->checksum && probes->multiply_add)
        return ASSAY_OK;

    return assay_fail(
        error, ASSAY_UNSUPPORTED,
        "the device's probes need .size = sizeof(assay_probes), sweep, stream, checksum and multiply_add");
}

assay_status stage_open(stage_context *stage, session *session, const stage_options *options, assay_error *error) {
    const device *device = &session->device;
    *stage = (struct stage_context){.session = session,
                                    .device = device,
                                    .emulated = device->driver->emulated,
                                    .options = *options,
                                    .call = {.size = sizeof stage->call,
                                             .op = "probe",
                                             .device = &device->facts,
                                             .stream = device->stream,
                                             .context = device->context}};
    TRY(find_probes(stage, error));
    int64_t sum_bytes = MOST_CHECKSUMS * sizeof *stage->sums;
    TRY(stage_allocate(stage, sum_bytes + (int64_t)sizeof *stage->mismatches, (void *)&stage->sums, error));
    stage->mismatches = (assay_mismatches *)(stage->sums + MOST_CHECKSUMS);
    return device_set(device, stage->sums, 0, sum_bytes + (int64_t)sizeof *stage->mismatches, error);
}

assay_status stage_allocate(stage_context *stage, int64_t bytes, void *pointer, assay_error *error) {
    assay_block block;
    if (stage->slots == POOL_SLOTS)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "it needs more than %d buffers", POOL_SLOTS);
    session_signal(stage->session, 0, "allocating memory", SETUP_TIMEOUTS);
    TRY(pool_device(&stage->session->pool, stage->slots++, bytes, &block, error));
    memcpy(pointer, (void *)&block.memory, sizeof block.memory);
    return ASSAY_OK;
}

int64_t stage_room(const stage_context *stage, int64_t wanted, int copies) {
    int64_t most = smaller(wanted, stage->device->driver->available_bytes(stage->device->context) / copies);
    int64_t bytes = 8 * ASSAY_PROBE_GRAIN;
    while (2 * bytes <= most)
        bytes *= 2;
    return bytes;
}

void stage_doing(const stage_context *stage, const char *doing) {
    session_signal(stage->session, 0, doing, 1);
}

void stage_on_host(const stage_context *stage) {
    session_signal(stage->session, -1, "working out the true results", SETUP_TIMEOUTS);
}

assay_status stage_wait(const stage_context *stage, assay_error *error) {
    stage_doing(stage, "waiting for the device");
    return device_wait(stage->device, true, error);
}

assay_status stage_prepare(const stage_context *stage, prepared_kernel *prepared, const backend *backend,
                           const call *call, char *const *origins, heap *heap, assay_error *error) {
    assay_call *abi = &prepared->bound.abi;
    if (!backend->piece_count)
        return assay_fail(error, ASSAY_UNSUPPORTED, "the reference does not run on the device");
    session_signal(stage->session, 0, phrase_of("preparing the %s of %s", call->op->name, backend->name).text,
                   SETUP_TIMEOUTS);
    TRY(prepared_kernel_open(prepared, backend, call, origins, heap, error));
    const assay_contract *contract = prepared->kernel->contract;
    if (contract && contract->default_stream_only)
        return assay_fail(error, ASSAY_UNSUPPORTED, "it does not keep to its stream");
    return abi->workspace_bytes ? heap_take(heap, "workspace", (int64_t)abi->workspace_bytes, &abi->workspace, error)
                                : ASSAY_OK;
}

void stage_send(json_t *message) {
    char *text = json_dumps(message, JSON_COMPACT);
    if (text)
        send(WORKER_SOCKET, text, strlen(text), MSG_NOSIGNAL); // without a supervisor, this process is killed
    free(text);
    json_decref(message);
}

void stage_report(const row *row) {
    stage_send(json_pack("{s:o}", "row", row_to_json(row)));
}

void stage_meet(void) {
    char answer = 0;
    stage_send(json_pack("{s:b}", "meet", true));
    recv(WORKER_SOCKET, &answer, 1, 0);
}

void stage_bind_near_card(const stage_context *stage) {
    int node = numa_node_of("", stage->device->facts.pci_address);
    if (node >= 0)
        REPORT(.name = "numa node", .value = node,
               .note = numa_bind(node) ? "the copies are bound to it" : "this process may not use it");
}

void stage_report_rate(const stage_context *stage, row row, double work, double seconds) {
    row.value = 1e-9 * work / seconds;
    row.grade = GRADE_PASS;
    if (stage->emulated)
        row = (struct row){.name = row.name, .text = "right", .grade = GRADE_PASS, .note = "an emulator has no speed"};
    stage_report(&row);
}

assay_status stage_sweep(const stage_context *stage, assay_sweep sweep, const assay_pattern *expected,
                         const assay_pattern *next, assay_error *error) {
    sweep.size = sizeof sweep;
    sweep.found = stage->mismatches;
    if ((sweep.checks = expected))
        sweep.expected = *expected;
    if ((sweep.writes = next))
        sweep.next = *next;
    stage_doing(stage, "sweeping memory");
    return stage->probes.sweep(&stage->call, &sweep, error);
}

assay_status stage_fill(const stage_context *stage, void *memory, int64_t bytes, assay_pattern pattern,
                        assay_error *error) {
    return stage_sweep(stage, (assay_sweep){.words = memory, .count = bytes / 8}, NULL, &pattern, error);
}

assay_status stage_compare(const stage_context *stage, void *result, const void *expected, int64_t bytes,
                           assay_error *error) {
    assay_comparison work = {sizeof work, result, expected, bytes / 8, stage->mismatches};
    stage_doing(stage, "checking a result");
    return stage->probes.compare(&stage->call, &work, error);
}

// The copy goes to memory that is not pinned, so the wait that can hang comes first.
assay_status stage_take(const stage_context *stage, void *to, void *from, int64_t bytes, assay_error *error) {
    TRY(stage_wait(stage, error));
    TRY(device_copy(stage->device, to, from, bytes, ASSAY_TO_HOST, error));
    TRY(device_set(stage->device, from, 0, bytes, error));
    return stage_wait(stage, error);
}

assay_status stage_take_mismatches(const stage_context *stage, assay_mismatches *found, assay_error *error) {
    return stage_take(stage, found, stage->mismatches, sizeof *found, error);
}

assay_status stage_checksum(stage_context *stage, assay_checksum work, assay_error *error) {
    if (stage->sum_count == MOST_CHECKSUMS)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "it needs more than %d checksums at once", MOST_CHECKSUMS);
    work.size = sizeof work;
    work.sum = stage->sums + stage->sum_count++;
    stage_doing(stage, "checking a result");
    TRY(stage->probes.checksum(&stage->call, &work, error));
    return device_set(stage->device, (void *)work.matrix, 0xff, dtype_bytes(work.dtype, work.rows * work.columns),
                      error);
}

assay_status stage_audit(stage_context *stage, uint64_t truth, audit *audit, assay_error *error) {
    unsigned long long sums[MOST_CHECKSUMS] = {0};
    *audit = (struct audit){.results = stage->sum_count};
    stage->sum_count = 0;
    TRY(stage_take(stage, sums, stage->sums, audit->results * (int64_t)sizeof *sums, error));
    for (int i = 0; i < audit->results; i++)
        if (sums[i] != truth && !audit->wrong++)
            audit->signature = sums[i];
    return ASSAY_OK;
}

bool report_if_wrong(const char *name, const audit *audit) {
    if (audit->wrong)
        REPORT(.name = name, .text = "wrong", .grade = GRADE_FAIL,
               .note = phrase_of("the checksums of %" PRId64 " of %" PRId64 " runs differ from the host's",
                                 audit->wrong, audit->results)
                           .text);
    return audit->wrong;
}

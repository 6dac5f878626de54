// What a stage works with, in the process that it has to itself.
#include "qualify/rig.h"

#include <dlfcn.h>
#include <sys/socket.h>

static assay_status find_probes(rig *rig, assay_error *error) {
    Dl_info plugin;
    void *library = dladdr(rig->device->driver, &plugin) ? dlopen(plugin.dli_fname, RTLD_NOW | RTLD_NOLOAD) : NULL;
    const assay_probes *(*entry)(void) = NULL;
    if (!library || !(*(void **)&entry = dlsym(library, "assay_probes_entry")))
        return assay_fail(error, ASSAY_UNSUPPORTED, "the device's plugin does not define assay_probes_entry");
    const assay_probes *probes = rig->probes = entry();
    if (probes && probes->size >= sizeof *probes && probes->sweep && probes->stream && probes->checksum &&
        probes->multiply_add)
        return ASSAY_OK;
    return assay_fail(
        error, ASSAY_UNSUPPORTED,
        "the device's probes need .size = sizeof(assay_probes), sweep, stream, checksum and multiply_add");
}

assay_status rig_open(rig *rig, session *session, const order *order, assay_error *error) {
    const device *device = &session->device;
    *rig = (struct rig){.session = session,
                        .device = device,
                        .emulated = device->driver->emulated,
                        .order = *order,
                        .call = {.size = sizeof rig->call,
                                 .op = "probe",
                                 .device = &device->facts,
                                 .stream = device->stream,
                                 .context = device->context}};
    TRY(find_probes(rig, error));
    int64_t sum_bytes = MOST_CHECKSUMS * sizeof *rig->sums;
    TRY(rig_allocate(rig, sum_bytes + (int64_t)sizeof *rig->mismatches, (void *)&rig->sums, error));
    rig->mismatches = (assay_mismatches *)(rig->sums + MOST_CHECKSUMS);
    return device_set(device, rig->sums, 0, sum_bytes + (int64_t)sizeof *rig->mismatches, error);
}

assay_status rig_allocate(rig *rig, int64_t bytes, void *pointer, assay_error *error) {
    assay_block block;
    if (rig->slots == POOL_SLOTS)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "it needs more than %d buffers", POOL_SLOTS);
    session_signal(rig->session, 0, "allocating memory", SETUP_TIMEOUTS);
    TRY(pool_device(&rig->session->pool, rig->slots++, bytes, &block, error));
    memcpy(pointer, (void *)&block.memory, sizeof block.memory);
    return ASSAY_OK;
}

int64_t rig_room(const rig *rig, int64_t wanted, int copies) {
    int64_t most = smaller(wanted, rig->device->driver->available_bytes(rig->device->context) / copies);
    int64_t bytes = 8 * ASSAY_PROBE_GRAIN;
    while (2 * bytes <= most)
        bytes *= 2;
    return bytes;
}

void rig_doing(const rig *rig, const char *doing) {
    session_signal(rig->session, 0, doing, 1);
}

void rig_on_host(const rig *rig) {
    session_signal(rig->session, -1, "working out the true results", SETUP_TIMEOUTS);
}

assay_status rig_wait(const rig *rig, assay_error *error) {
    rig_doing(rig, "waiting for the device");
    return device_wait(rig->device, true, error);
}

void rig_send(json_t *message) {
    char *text = json_dumps(message, JSON_COMPACT);
    if (text)
        send(WORKER_SOCKET, text, strlen(text), MSG_NOSIGNAL); // without a supervisor, this process is killed
    free(text);
    json_decref(message);
}

void rig_report_rate(const rig *rig, row row, double work, double seconds) {
    row.value = 1e-9 * work / seconds;
    row.grade = GRADE_PASS;
    if (rig->emulated)
        row = (struct row){.name = row.name, .text = "right", .grade = GRADE_PASS, .note = "an emulator has no speed"};
    rig_send(json_pack("{s:o}", "row", row_to_json(&row)));
}

assay_status rig_sweep(const rig *rig, assay_sweep sweep, const assay_pattern *expected, const assay_pattern *next,
                       assay_error *error) {
    sweep.size = sizeof sweep;
    sweep.found = rig->mismatches;
    if ((sweep.checks = expected))
        sweep.expected = *expected;
    if ((sweep.writes = next))
        sweep.next = *next;
    rig_doing(rig, "sweeping memory");
    return rig->probes->sweep(&rig->call, &sweep, error);
}

assay_status rig_fill(const rig *rig, void *memory, int64_t bytes, assay_pattern pattern, assay_error *error) {
    return rig_sweep(rig, (assay_sweep){.words = memory, .count = bytes / 8}, NULL, &pattern, error);
}

// The copy goes to memory that is not pinned, so the wait that can hang comes first.
static assay_status take(const rig *rig, void *to, void *from, int64_t bytes, assay_error *error) {
    TRY(rig_wait(rig, error));
    TRY(device_copy(rig->device, to, from, bytes, ASSAY_TO_HOST, error));
    TRY(device_set(rig->device, from, 0, bytes, error));
    return rig_wait(rig, error);
}

assay_status rig_take_mismatches(const rig *rig, assay_mismatches *found, assay_error *error) {
    return take(rig, found, rig->mismatches, sizeof *found, error);
}

phrase mismatch_phrase(const assay_mismatch *mismatch) {
    uint64_t bits = mismatch->expected ^ mismatch->got;
    phrase made = phrase_of("at address 0x%" PRIx64 " (byte %" PRId64 " of those tested), 0x%016" PRIx64
                            " was written and 0x%016" PRIx64 " read: bit%s",
                            mismatch->address, 8 * mismatch->index, mismatch->expected, mismatch->got,
                            bits & (bits - 1) ? "s" : "");
    for (; bits; bits &= bits - 1)
        APPEND(made.text, " %d", __builtin_ctzll(bits));
    return made;
}

assay_status rig_checksum(rig *rig, assay_checksum work, assay_error *error) {
    if (rig->sum_count == MOST_CHECKSUMS)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "it needs more than %d checksums at once", MOST_CHECKSUMS);
    work.size = sizeof work;
    work.sum = rig->sums + rig->sum_count++;
    rig_doing(rig, "checking a result");
    TRY(rig->probes->checksum(&rig->call, &work, error));
    return device_set(rig->device, (void *)work.matrix, 0xff,
                      work.rows * work.columns * assay_format_of(work.dtype)->dlpack.bits / 8, error);
}

assay_status rig_audit(rig *rig, uint64_t truth, audit *audit, assay_error *error) {
    unsigned long long sums[MOST_CHECKSUMS] = {0};
    *audit = (struct audit){.results = rig->sum_count};
    rig->sum_count = 0;
    TRY(take(rig, sums, rig->sums, audit->results * (int64_t)sizeof *sums, error));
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

// What all loads of a soak share, and the sweep through memory.
#include "qualify/load.h"

enum { MOST_REPEATS = 2048 };

assay_status load_new(load shared, size_t size, load **made, assay_error *error) {
    if (!(*made = calloc(1, size)))
        return out_of_memory(error);
    **made = shared;
    (*made)->repeats = 1;
    // Without comparisons, each run takes a checksum.
    (*made)->most_repeats = shared.stage->probes.compare ? MOST_REPEATS : MOST_CHECKSUMS;
    return ASSAY_OK;
}

void load_free(load *load) {
    if (load && load->close)
        load->close(load);
    free(load);
}

assay_status load_run(load *load, uint64_t seed, batch *batch, assay_error *error) {
    const device *device = load->stage->device;
    *batch = (struct batch){0};
    TRY(device->driver->mark(device->context, 0, error));
    TRY(load->run(load, seed, batch, error));
    return device->driver->elapsed(device->context, &batch->seconds, error);
}

assay_status load_mark_end(const load *load, assay_error *error) {
    const device *device = load->stage->device;
    return device->driver->mark(device->context, 1, error);
}

assay_status load_take_mismatches(const load *load, assay_mismatches *found, batch *batch, assay_error *error) {
    TRY(stage_take_mismatches(load->stage, found, error));
    batch->is_wrong = found->count;
    // The mismatches come in any order, and of very many any may be kept.
    batch->signature = found->count;
    for (unsigned i = 0; found->count <= ASSAY_KEPT_MISMATCHES && i < found->count; i++)
        batch->signature += assay_mix(found->kept[i].address, found->kept[i].got);
    return ASSAY_OK;
}

typedef struct sweeps {
    load load;
    assay_sweep region;
} sweeps;

static assay_status run_sweeps(load *load, uint64_t seed, batch *batch, assay_error *error) {
    assay_sweep region = ((sweeps *)load)->region;
    assay_pattern held = {0};
    for (int repeat = 0; repeat <= load->repeats; repeat++) {
        assay_pattern next = {.seed = assay_mix(seed, (uint64_t)repeat), .mask = UINT64_MAX};
        TRY(stage_sweep(load->stage, region, repeat ? &held : NULL, repeat < load->repeats ? &next : NULL, error));
        held = next;
    }
    assay_mismatches found;
    TRY(load_mark_end(load, error));
    TRY(load_take_mismatches(load, &found, batch, error));
    batch->elements = (double)load->repeats * (double)region.count;
    batch->damage = phrase_of("%llu wrong reads; %s", found.count, mismatch_phrase(&found.kept[0]).text);
    return ASSAY_OK;
}

assay_status load_sweeps(stage_context *stage, load **made, assay_error *error) {
    int64_t wanted = stage->emulated ? 1 << 18 : stage->device->is_host ? 1 << 28 : INT64_C(1) << 32;
    int64_t bytes = stage_room(stage, wanted, 4);
    TRY(load_new((load){phrase_of("memory sweep"), stage, .run = run_sweeps}, sizeof(sweeps), made, error));
    assay_sweep *region = &((sweeps *)*made)->region;
    region->count = bytes / 8;
    return stage_allocate(stage, bytes, (void *)&region->words, error);
}

// A call's operands in memory: on the host as they were drawn, and on the device between guard bands.
#include "worker/staging.h"

#include "judge/guards.h"

enum { ALIGNMENT = 256, LEAST_GUARD = 512, MOST_GUARD = 1 << 20, VAST_STRIDE = 16 << 20, MOST_RANGES = 4096 };

// Repeated, these two bytes are a NaN in f16, bf16, f32 and f64, and an integer near the top of its range.
static const uint16_t INPUT_POISON = 0x7ff7;

#define EACH_STORAGE(staging, number)                                                                                  \
    for (int number = 0; (number) < MAX_OPERANDS; (number)++)                                                          \
        if ((staging)->storages[number].ranges)

static byte_range guarded(byte_range span, int64_t guard) {
    return (byte_range){(span.low - guard) & -(int64_t)ALIGNMENT, divide_up(span.high + guard, ALIGNMENT) * ALIGNMENT};
}

// A few elements with vast strides test 64-bit offsets. Only the bytes around them are ever touched.
static assay_status track(storage *storage, const tensor *only, int64_t guard, assay_error *error) {
    tensor inner = only ? *only : (tensor){0}, outer = {.dtype = inner.dtype, .start = inner.start};
    int axes[ASSAY_MAX_RANK];
    byte_range span = storage->span, rest;
    for (int i = tensor_axes_by_stride(&inner, axes) - 1; i >= 0 && span.high > span.low; i--) {
        tensor narrower = inner;
        narrower.shape[axes[i]] = 1;
        tensor_span(&narrower, &rest);
        int64_t stride = dtype_bytes(inner.dtype, llabs(inner.strides[axes[i]]));
        if (stride < VAST_STRIDE || stride < rest.high - rest.low + 4 * guard ||
            inner.shape[axes[i]] > MOST_RANGES / tensor_count(&outer))
            break;
        outer.shape[outer.rank] = inner.shape[axes[i]];
        outer.strides[outer.rank++] = inner.strides[axes[i]];
        inner = narrower;
        span = rest;
    }
    storage->range_count = tensor_count(&outer);
    storage->ranges = malloc((size_t)storage->range_count * sizeof *storage->ranges);
    if (!storage->ranges)
        return out_of_memory(error);
    DLTensor corners = tensor_view(&outer, NULL);
    for (int64_t i = 0; i < storage->range_count; i++) {
        int64_t shift = dtype_bytes(outer.dtype, assay_offset(&corners, i));
        storage->ranges[i] = guarded((byte_range){span.low + shift, span.high + shift}, guard);
        storage->tracked_bytes += storage->ranges[i].high - storage->ranges[i].low;
    }
    return ASSAY_OK;
}

static assay_status plan_storage(staging *staging, int number, assay_error *error) {
    const call *call = staging->call;
    storage *storage = &staging->storages[number];
    const tensor *only = &call->operands[number];
    int64_t guard = LEAST_GUARD;
    storage->span = (byte_range){INT64_MAX, 0};
    for (int i = number; i < op_operand_count(call->op); i++) {
        const tensor *operand = &call->operands[i];
        byte_range span;
        if (!operand->present || operand->storage != number)
            continue;
        if (!tensor_span(operand, &span) || span.high > INT64_C(1) << 56)
            return assay_fail(error, ASSAY_OUT_OF_MEMORY,
                              "%s spans more bytes than the %s that any machine can address",
                              op_operand(call->op, i)->name, bytes_phrase(0x1p56).text);
        storage->span = (byte_range){smaller(storage->span.low, span.low), larger(storage->span.high, span.high)};
        *(i < op_input_count(call->op) ? &storage->has_inputs : &storage->has_outputs) = true;
        only = only && tensor_same_place(only, operand) ? only : NULL;
        // A kernel that runs a row too far lands a stride away. No band reaches as far as a vast stride.
        for (int axis = 0; axis < operand->rank; axis++) {
            int64_t stride = llabs(operand->strides[axis]);
            if (stride < VAST_STRIDE)
                guard = larger(guard, dtype_bytes(operand->dtype, 2 * stride));
        }
    }
    guard = smaller(guard, MOST_GUARD);
    storage->whole = guarded(storage->span, guard);
    storage->has_gaps =
        !only || tensor_may_overlap_itself(only) || storage->span.high - storage->span.low != tensor_dense_bytes(only);
    TRY(track(storage, only, guard, error));
    if (storage->range_count > 1)
        staging->vast = storage;
    double tracked = (double)storage->tracked_bytes;
    bool is_host = staging->pool->device->is_host;
    staging->device_bytes += is_host ? 0 : (double)(storage->whole.high - storage->whole.low);
    staging->host_bytes += tracked * (1 + storage->has_inputs); // the readback, which on the host is the memory itself
    return ASSAY_OK;
}

assay_status staging_plan(staging *staging, const call *call, pool *pool, assay_error *error) {
    *staging = (struct staging){.call = call, .pool = pool};
    for (int i = 0; i < op_operand_count(call->op); i++)
        if (call->operands[i].present && call->operands[i].storage == i)
            TRY(plan_storage(staging, i, error));
    return ASSAY_OK;
}

int64_t staging_bytes(const staging *staging) {
    int64_t bytes = 0;
    EACH_STORAGE(staging, i) {
        bytes += staging->storages[i].span.high - staging->storages[i].span.low;
    }
    return bytes;
}

void staging_free(staging *staging) {
    for (int i = 0; i < MAX_OPERANDS; i++)
        free(staging->storages[i].ranges);
}

static assay_status host_origin(const staging *staging, int slot, const storage *storage, char **origin,
                                assay_error *error) {
    TRY(pool_host(staging->pool, slot, storage->whole.high - storage->whole.low,
                  storage->range_count == 1 ? HOST_COPIED : HOST_SPARSE, origin, error));
    *origin -= storage->whole.low;
    return ASSAY_OK;
}

assay_status staging_allocate(staging *staging, assay_error *error) {
    EACH_STORAGE(staging, i) {
        storage *storage = &staging->storages[i];
        TRY(pool_device(staging->pool, storage == staging->vast ? VAST_SLOT : i,
                        storage->whole.high - storage->whole.low, &storage->block, error));
        staging->readback[i] = staging->device_buffers[i] = (char *)storage->block.memory - storage->whole.low;
        if (storage->has_inputs)
            TRY(host_origin(staging, i, storage, &staging->host_inputs[i], error));
        if (!staging->pool->device->is_host)
            TRY(host_origin(staging, MAX_OPERANDS + i, storage, &staging->readback[i], error));
    }
    return ASSAY_OK;
}

// The parts of a tracked range that may hold no element: all of it, or else its two guard bands.
static int spare_parts(const storage *storage, byte_range range, bool whole, byte_range parts[2]) {
    whole |= storage->has_gaps;
    parts[0] = whole ? range : (byte_range){range.low, storage->span.low};
    parts[1] = (byte_range){storage->span.high, range.high};
    return whole ? 1 : 2;
}

void staging_poison_inputs(const staging *staging) {
    EACH_STORAGE(staging, i) {
        const storage *storage = &staging->storages[i];
        for (int64_t r = 0; storage->has_inputs && r < storage->range_count; r++) {
            byte_range parts[2];
            for (int part = spare_parts(storage, storage->ranges[r], false, parts) - 1; part >= 0; part--) {
                uint16_t *pairs = (uint16_t *)staging->host_inputs[i];
                int64_t first = parts[part].low >> 1, end = (parts[part].high + 1) >> 1;
#pragma omp parallel for simd if (parallel : end - first > 16 * PARALLEL_ELEMENTS)
                for (int64_t pair = first; pair < end; pair++)
                    pairs[pair] = INPUT_POISON;
            }
        }
    }
}

// Copies a storage's ranges, or with no `from` sets them to a byte.
static assay_status move_ranges(const staging *staging, const storage *storage, char *to, const char *from, int byte,
                                assay_direction direction, assay_error *error) {
    const device *device = staging->pool->device;
    for (const byte_range *range = storage->ranges; range < storage->ranges + storage->range_count; range++)
        TRY(from ? device_copy(device, to + range->low, from + range->low, range->high - range->low, direction, error)
                 : device_set(device, to + range->low, byte, range->high - range->low, error));
    return ASSAY_OK;
}

assay_status staging_upload(staging *staging, int poison, assay_error *error) {
    EACH_STORAGE(staging, i) {
        const storage *storage = &staging->storages[i];
        if (storage->has_outputs || !staging->uploaded)
            TRY(move_ranges(staging, storage, staging->device_buffers[i], staging->host_inputs[i], poison,
                            ASSAY_TO_DEVICE, error));
    }
    staging->uploaded = true;
    return ASSAY_OK;
}

assay_status staging_upload_inputs(staging *staging, assay_error *error) {
    EACH_STORAGE(staging, i) {
        if (staging->storages[i].has_inputs)
            TRY(move_ranges(staging, &staging->storages[i], staging->device_buffers[i], staging->host_inputs[i], 0,
                            ASSAY_TO_DEVICE, error));
    }
    staging->uploaded = true;
    return ASSAY_OK;
}

assay_status staging_withdraw_inputs(staging *staging, assay_error *error) {
    staging->uploaded = false;
    // All ones is a NaN, and the index -1, which is in range.
    EACH_STORAGE(staging, i) {
        if (!staging->storages[i].has_outputs)
            TRY(move_ranges(staging, &staging->storages[i], staging->device_buffers[i], NULL, 0xff, ASSAY_TO_DEVICE,
                            error));
    }
    return ASSAY_OK;
}

assay_status staging_download(const staging *staging, bool inputs_too, assay_error *error) {
    EACH_STORAGE(staging, i) {
        if (staging->readback[i] != staging->device_buffers[i] && (inputs_too || staging->storages[i].has_outputs))
            TRY(move_ranges(staging, &staging->storages[i], staging->readback[i], staging->device_buffers[i], 0,
                            ASSAY_TO_HOST, error));
    }
    return ASSAY_OK;
}

DLTensor staging_view(const staging *staging, char *const *origins, int operand) {
    const tensor *own = &staging->call->operands[operand];
    return tensor_view(own, origins[own->storage] + own->start);
}

// Puts back what an output's elements held before the run, so that any change that remains is damage.
static void undo_output(const staging *staging, int operand, int poison) {
    tensor repeated = staging->call->operands[operand];
    uint64_t poisoned = UINT64_C(0x0101010101010101) * (uint64_t)poison;
    memset(repeated.strides, 0, sizeof repeated.strides);
    DLTensor now = staging_view(staging, staging->readback, operand);
    DLTensor before = staging->host_inputs[repeated.storage] ? staging_view(staging, staging->host_inputs, operand)
                                                             : tensor_view(&repeated, &poisoned);
    copy_elements(&now, &before);
}

bool staging_is_intact(staging *staging, int poison, bool inputs_too, bool written, finding *finding) {
    const call *call = staging->call;
    EACH_OUTPUT(call, i)
        if (written && staging->storages[call->operands[i].storage].has_gaps)
            undo_output(staging, i, poison);
    EACH_STORAGE(staging, i) {
        const storage *storage = &staging->storages[i];
        damage damage = {0};
        for (int64_t r = 0; r < storage->range_count && (inputs_too || storage->has_outputs); r++) {
            byte_range parts[2];
            for (int part = spare_parts(storage, storage->ranges[r], !written || !storage->has_outputs, parts) - 1;
                 part >= 0; part--)
                find_damage(staging->readback[i], staging->host_inputs[i], poison, parts[part], &damage);
        }
        if (!damage.bytes)
            continue;
        describe_damage(&damage, op_operand(call->op, i)->name, !storage->has_outputs, storage->span,
                        tensor_element_bytes(&call->operands[i]), finding);
        staging->uploaded = false;
        return false;
    }
    return true;
}

bool staging_at_fence(const staging *staging, bool at_end, int64_t alignment, char *origins[MAX_OPERANDS]) {
    int64_t bytes = 0;
    EACH_STORAGE(staging, i) {
        const storage *storage = &staging->storages[i];
        int64_t unit = alignment; // moving an origin by a multiple of it keeps what alignment the operands had
        for (int operand = 0; operand < op_operand_count(staging->call->op); operand++)
            if (staging->call->operands[operand].present && staging->call->operands[operand].storage == i)
                unit = larger(unit, tensor_element_bytes(&staging->call->operands[operand]));
        int64_t shift =
            at_end ? ((int64_t)storage->block.bytes - storage->span.high) & -unit : -(storage->span.low & -unit);
        origins[i] = (char *)storage->block.memory + shift;
        bytes += storage->whole.high - storage->whole.low;
        if (!storage->block.fenced)
            return false;
    }
    return bytes <= 2 * (int64_t)SMALL_BUFFER_BYTES;
}

assay_status staging_upload_at(staging *staging, char *const *origins, assay_error *error) {
    staging->uploaded = false;
    EACH_STORAGE(staging, i) {
        byte_range span = staging->storages[i].span;
        if (staging->host_inputs[i])
            TRY(device_copy(staging->pool->device, origins[i] + span.low, staging->host_inputs[i] + span.low,
                            span.high - span.low, ASSAY_TO_DEVICE, error));
    }
    return ASSAY_OK;
}

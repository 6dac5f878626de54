// Device and host memory that outlasts a case, and the allocator that kernels are offered.
#include "runtime/pool.h"

#include <errno.h>
#include <sys/mman.h>

// Small buffers grow by doubling, so that a run of growing cases maps few of them.
static size_t capacity_for(int64_t bytes) {
    size_t capacity = 1 << 16;
    while (capacity < (size_t)bytes && capacity < SMALL_BUFFER_BYTES)
        capacity *= 2;
    return capacity < (size_t)bytes ? (size_t)bytes : capacity;
}

static void free_block(const device *device, assay_block *block) {
    if (block->memory)
        device->driver->release(device->context, block);
    *block = (assay_block){.size = sizeof *block};
}

static void free_host(const device *device, host_block *block) {
    if (block->pinned)
        device->driver->unpin(device->context, block->memory);
    if (block->memory)
        munmap(block->memory, block->bytes);
    *block = (host_block){0};
}

assay_status pool_device(pool *pool, int slot, int64_t bytes, assay_block *block, assay_error *error) {
    const device *device = pool->device;
    assay_block *own = &pool->blocks[slot];
    if (!own->memory || own->bytes < (size_t)bytes) {
        free_block(device, own);
        assay_block fresh = *own;
        TRY(device->driver->allocate(device->context, capacity_for(bytes), &fresh, error));
        *own = fresh;
    }
    *block = *own;
    return ASSAY_OK;
}

assay_status pool_host(pool *pool, int slot, int64_t bytes, host_use use, char **memory, assay_error *error) {
    const device *device = pool->device;
    host_block *own = &pool->hosts[slot];
    if (!own->memory || own->bytes < (size_t)bytes) {
        free_host(device, own);
        size_t capacity = capacity_for(bytes);
        char *fresh = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (fresh == MAP_FAILED)
            return assay_fail(error, ASSAY_OUT_OF_MEMORY, "%s of host memory cannot be mapped: %s",
                              bytes_phrase((double)capacity).text, strerror(errno));
        madvise(fresh, capacity, use == HOST_SPARSE ? MADV_NOHUGEPAGE : MADV_HUGEPAGE);
        *own = (host_block){fresh, capacity, use == HOST_COPIED && device->driver->pin};
        // Pinning would fault the pages in on one thread.
#pragma omp parallel for if (capacity > SMALL_BUFFER_BYTES)
        for (size_t page = 0; page < (own->pinned ? capacity : 0); page += 4096)
            fresh[page] = 0;
        own->pinned = own->pinned && device->driver->pin(device->context, fresh, capacity);
    }
    *memory = own->memory;
    return ASSAY_OK;
}

void pool_trim(pool *pool, size_t above) {
    for (int slot = 0; slot < POOL_SLOTS; slot++) {
        if (pool->blocks[slot].bytes > above)
            free_block(pool->device, &pool->blocks[slot]);
        if (pool->hosts[slot].bytes > above)
            free_host(pool->device, &pool->hosts[slot]);
    }
}

typedef struct loan {
    struct loan *next;
    assay_block block;
    size_t asked;
} loan;

static void *lend(assay_allocator *allocator, size_t bytes) {
    loans *loans = (struct loans *)allocator;
    loan *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return NULL;
    *fresh = (loan){loans->first, {.size = sizeof fresh->block}, bytes};
    assay_error unused = NO_ERROR;
    if (loans->device->driver->allocate(loans->device->context, bytes ? bytes : 1, &fresh->block, &unused) !=
        ASSAY_OK) {
        free(fresh);
        return NULL;
    }
    loans->first = fresh;
    return fresh->block.memory;
}

static void take_back(assay_allocator *allocator, void *memory) {
    loans *loans = (struct loans *)allocator;
    loan **link = &loans->first;
    while (*link && (*link)->block.memory != memory)
        link = &(*link)->next;
    loan *found = *link;
    if (!found)
        return;
    *link = found->next;
    // Work that is still enqueued may use the memory. A fault in it shows again at the next wait.
    assay_error unused = NO_ERROR;
    device_wait(loans->device, false, &unused);
    free_block(loans->device, &found->block);
    free(found);
}

loans loans_on(const device *device) {
    return (loans){{sizeof(assay_allocator), lend, take_back}, device, NULL};
}

int64_t loans_recall(loans *loans, int *count) {
    int64_t bytes = 0;
    for (*count = 0; loans->first; ++*count) {
        bytes += (int64_t)loans->first->asked;
        take_back(&loans->allocator, loans->first->block.memory);
    }
    return bytes;
}

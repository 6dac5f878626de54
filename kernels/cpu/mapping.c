// Maps fenced blocks of host memory, and says how much memory there is room for.
#include "mapping.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// A fence is as wide as a huge page, and a block starts at a multiple of that.
#define FENCE ((size_t)2 << 20)
// Larger blocks are touched sparsely, where a huge page would cost 2 MiB for each element.
#define HUGE_PAGES_FROM ((size_t)4 << 20)
#define HUGE_PAGES_UP_TO ((size_t)2 << 30)

assay_status map_fenced_block(void *context, size_t bytes, assay_block *block, assay_error *error) {
    (void)context;
    if (bytes > SIZE_MAX / 2)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "%zu bytes exceed the address space", bytes);
    size_t page = (size_t)sysconf(_SC_PAGESIZE), length = bytes ? (bytes + page - 1) / page * page : page;
    char *region = mmap(NULL, length + 3 * FENCE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (region == MAP_FAILED)
        return assay_fail(error, ASSAY_OUT_OF_MEMORY, "cannot map %zu bytes: %s", bytes, strerror(errno));
    char *memory = region + 2 * FENCE - (uintptr_t)region % FENCE;
    if (mprotect(memory, length, PROT_READ | PROT_WRITE) != 0) {
        assay_fail(error, ASSAY_OUT_OF_MEMORY, "cannot make %zu bytes writable: %s", bytes, strerror(errno));
        munmap(region, length + 3 * FENCE);
        return ASSAY_OUT_OF_MEMORY;
    }
    if (length >= HUGE_PAGES_FROM)
        madvise(memory, length, length <= HUGE_PAGES_UP_TO ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    *block = (assay_block){.size = sizeof *block, .memory = memory, .bytes = length, .fenced = true, .handle = region};
    return ASSAY_OK;
}

void unmap_fenced_block(void *context, const assay_block *block) {
    (void)context;
    munmap(block->handle, block->bytes + 3 * FENCE);
}

// The number after `key` at the start of a line in a kernel file, or `otherwise`.
static int64_t number_in(const char *folder, const char *name, const char *key, int64_t otherwise) {
    char path[2 * PATH_MAX], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    int64_t number = otherwise;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0) {
            char *digits = line + strlen(key), *end = NULL;
            int64_t value = strtoll(digits, &end, 10);
            number = end == digits ? otherwise : value;
            break;
        }
    fclose(file);
    return number;
}

// Where each version of control groups keeps its memory figures.
typedef struct group_files {
    const char *controller, *mount, *limit, *usage, *reclaimable;
} group_files;

static const group_files group_versions[] = {
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file "},
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file "},
};

// The limit of every ancestor applies too. In a container the mount itself is the group.
static int64_t room_in_group(const group_files *files, const char *group, int64_t room) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", files->mount, group);
    for (; strlen(folder) >= strlen(files->mount); *strrchr(folder, '/') = '\0') {
        int64_t limit = number_in(folder, files->limit, "", INT64_MAX);
        if (limit > INT64_MAX / 2)
            continue;
        int64_t used = number_in(folder, files->usage, "", 0) - number_in(folder, "memory.stat", files->reclaimable, 0);
        room = limit - used < room ? limit - used : room;
    }
    return room;
}

int64_t available_host_bytes(void *context) {
    (void)context;
    int64_t room = number_in("/proc", "meminfo", "MemAvailable:", 0) * 1024;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return room;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        for (int version = 0; version < ASSAY_COUNT(group_versions); version++) {
            const group_files *files = &group_versions[version];
            const char *match = strstr(line, files->controller);
            if (match)
                room = room_in_group(files, match + strlen(files->controller), room);
        }
    }
    fclose(groups);
    return room > 0 ? room : 0;
}

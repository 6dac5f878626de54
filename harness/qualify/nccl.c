// Loads NCCL or RCCL.
#include "qualify/nccl.h"

#include <dlfcn.h>

static assay_status find_functions(nccl *nccl, void *library, assay_error *error) {
    const struct {
        const char *name;
        void *place;
    } functions[] = {{"ncclGetVersion", (void *)&nccl->get_version},
                     {"ncclGetErrorString", (void *)&nccl->get_error_string},
                     {"ncclGetUniqueId", (void *)&nccl->get_unique_id},
                     {"ncclCommInitRank", (void *)&nccl->comm_init_rank},
                     {"ncclCommDestroy", (void *)&nccl->comm_destroy},
                     {"ncclGroupStart", (void *)&nccl->group_start},
                     {"ncclGroupEnd", (void *)&nccl->group_end},
                     {"ncclAllReduce", (void *)&nccl->all_reduce},
                     {"ncclAllGather", (void *)&nccl->all_gather},
                     {"ncclSend", (void *)&nccl->send},
                     {"ncclRecv", (void *)&nccl->recv}};
    for (int i = 0; i < ASSAY_COUNT(functions); i++)
        if (!(*(void **)functions[i].place = dlsym(library, functions[i].name)))
            return assay_fail(error, ASSAY_UNSUPPORTED, "the library has no %s", functions[i].name);
    return ASSAY_OK;
}

static assay_status open_file(nccl *nccl, const char *file, const char *name, assay_error *error) {
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return assay_fail(error, ASSAY_UNSUPPORTED, "%s cannot be loaded: %s", name, dlerror());
    TRY(find_functions(nccl, library, error));
    // Up to 2.8, the major version counted thousands.
    int version = 0;
    nccl->get_version(&version);
    int major = version < 10000 ? 1000 : 10000;
    nccl->name = phrase_of("%s %d.%d.%d", name, version / major, version % major / 100, version % 100);
    return ASSAY_OK;
}

assay_status nccl_load(nccl *nccl, const device *device, assay_error *error) {
    const char *named = getenv("ASSAY_NCCL"), *kind = device->driver->kind;
    bool is_amd = strcmp(kind, "hip") == 0;
    if (device->is_host || device->driver->emulated)
        return assay_fail(error, ASSAY_UNSUPPORTED, "the device is no card");
    if (named && *named) {
        if (open_file(nccl, named, is_amd ? "RCCL" : "NCCL", error) == ASSAY_OK)
            return ASSAY_OK;
        error->category = ASSAY_BAD_INPUT;
        return error_at(error, "ASSAY_NCCL");
    }
    if (is_amd)
        return open_file(nccl, "librccl.so.1", "RCCL", error) == ASSAY_OK
                   ? ASSAY_OK
                   : open_file(nccl, "/opt/rocm/lib/librccl.so.1", "RCCL", error);
    return strcmp(kind, "cuda") == 0
               ? open_file(nccl, "libnccl.so.2", "NCCL", error)
               : assay_fail(error, ASSAY_UNSUPPORTED, "ASSAY_NCCL names no library for this kind of device");
}

assay_status nccl_status(const nccl *nccl, int result, const char *what, assay_error *error) {
    return result ? assay_fail(error, ASSAY_SYSTEM_ERROR, "%s failed in %s: %s", what, nccl->name.text,
                               nccl->get_error_string(result))
                  : ASSAY_OK;
}

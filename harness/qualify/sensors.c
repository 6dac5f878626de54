// Loads the library that knows a card.
#include "qualify/sensors.h"

#include "device/device.h"
#include "qualify/amd_sensors.h"
#include <dlfcn.h>

sensor_function *sensors_find(const sensors *sensors, const char *name) {
    sensor_function *function = NULL;
    *(void **)&function = dlsym(sensors->library, name);
    return function;
}

assay_status sensors_open(sensors *sensors, const sensor_library **library, const char *kind, const char *uuid,
                          const char *pci_address, card_facts *facts, assay_error *error) {
    static const sensor_library *const libraries[] = {&nvml_library, &amd_smi_library, &rocm_smi_library};
    *error = NO_ERROR;
    for (int i = 0; i < ASSAY_COUNT(libraries); i++) {
        const sensor_library *tried = libraries[i];
        if (is_gpu_kind(kind) && strcmp(kind, tried->kind) != 0)
            continue;
        assay_error cause = NO_ERROR;
        *sensors = (struct sensors){0};
        for (const char *const *file = tried->files; *file && !sensors->library; file++)
            if (!(sensors->library = dlopen(*file, RTLD_NOW | RTLD_LOCAL)) && file == tried->files)
                assay_fail(&cause, ASSAY_UNSUPPORTED, "%s", dlerror());
        if (sensors->library && tried->open(sensors, uuid, pci_address, facts, &cause) == ASSAY_OK) {
            *library = tried;
            return ASSAY_OK;
        }
        if (sensors->library)
            tried->close(sensors);
        APPEND(error->detail, "%s%s: %s", *error->detail ? "; " : "", tried->name, cause.detail);
    }
    return error->category = ASSAY_UNSUPPORTED;
}

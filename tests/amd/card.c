// The simulated card of $CARD_PLUGIN, with the identity and the theoretical peak that the device of $HIP_PLUGIN gives.
// So what assay makes of the HIP runtime's reports decides a whole qualification.
#include <assay/plugin.h>
#include <assay/probes.h>
#include <dlfcn.h>
#include <stdlib.h>

static void *symbol_of(const char *variable, const char *name) {
    void *library = dlopen(getenv(variable), RTLD_NOW | RTLD_LOCAL), *symbol = library ? dlsym(library, name) : NULL;
    if (!symbol)
        abort();
    return symbol;
}

static const assay_plugin *plugin_of(const char *variable) {
    return ((const assay_plugin *(*)(void))symbol_of(variable, "assay_plugin_entry"))();
}

static const assay_probes *probes_of(const char *variable) {
    return ((const assay_probes *(*)(void))symbol_of(variable, "assay_probes_entry"))();
}

static assay_status open_card(int index, void **context, assay_device_facts *facts, assay_error *error) {
    const assay_device *hip = plugin_of("HIP_PLUGIN")->devices;
    assay_device_facts reported = {.size = sizeof reported};
    void *hip_context = NULL;
    assay_status status = plugin_of("CARD_PLUGIN")->devices->open(index, context, facts, error);
    if (status != ASSAY_OK || (status = hip->open(index, &hip_context, &reported, error)) != ASSAY_OK)
        return status;
    hip->close(hip_context);
    reported.memory_bytes = facts->memory_bytes;
    *facts = reported;
    return ASSAY_OK;
}

const assay_plugin *assay_plugin_entry(void) {
    static assay_plugin plugin;
    static assay_device device;
    plugin = *plugin_of("CARD_PLUGIN");
    device = *plugin.devices;
    device.open = open_card;
    plugin.devices = &device;
    return &plugin;
}

const assay_probes *assay_probes_entry(void) {
    static assay_probes probes;
    probes = *probes_of("CARD_PLUGIN");
    probes.peak_bytes_per_second = probes_of("HIP_PLUGIN")->peak_bytes_per_second;
    return &probes;
}

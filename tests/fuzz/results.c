// Fuzzes the reader of results.json. Each result that it accepts must survive being written and read again.
#include "input.h"
#include "results/journal.h"

static void write_and_read(const result *first, void *context) {
    (void)context;
    json_t *json = result_to_json(first);
    result second;
    if (!result_from_json(json, &second) || second.outcome != first->outcome)
        abort();
    json_decref(json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *file = fmemopen((void *)data, size, "r");
    json_t *header = NULL;
    assay_error error = NO_ERROR;
    if (!file)
        return 0;
    if (results_read(file, write_and_read, NULL, &header, &error) == ASSAY_OK)
        json_decref(header);
    fclose(file);
    return 0;
}

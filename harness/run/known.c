// Lists of accepted failures: each line is `WHERE GLOB # REASON`.
#include "run/known.h"

#include "cases/words.h"
#include <fnmatch.h>

static assay_status read_entry(char *line, int number, void *context, assay_error *error) {
    known_list *list = context;
    if (!*line || *line == '#')
        return ASSAY_OK;
    known_failure *grown = reallocarray(list->entries, (size_t)list->count + 1, sizeof *grown);
    if (!grown)
        return out_of_memory(error);
    list->entries = grown;
    known_failure *entry = &list->entries[list->count++];
    *entry = (known_failure){.text = strdup(line), .path = list->path, .line = number};
    if (!entry->text)
        return out_of_memory(error);
    char *reason = entry->text, *glob = strsep(&reason, "#");
    tidy(glob);
    entry->where = strsep(&glob, " ");
    entry->glob = glob;
    entry->reason = reason ? trim(reason) : "";
    if (glob && *entry->reason)
        return ASSAY_OK;
    return assay_fail(error, ASSAY_BAD_INPUT,
                      "'%.200s' lacks %s. An entry is a backend or architecture, a glob and a reason, as in:\n"
                      "  nvidia conv2d f16 *  # rounds twice",
                      line, glob ? "its reason" : "a glob");
}

assay_status known_read(known_list *list, const char *path, assay_error *error) {
    list->path = path;
    return read_lines(path, read_entry, list, error);
}

void known_free(known_list *list) {
    for (int i = 0; i < list->count; i++)
        free(list->entries[i].text);
    free(list->entries);
}

const known_failure *known_count(known_list *list, const char *name, const char *backend, const char *architecture,
                                 bool failed) {
    const known_failure *first = NULL;
    for (known_failure *entry = list->entries; entry < list->entries + list->count; entry++) {
        const char *const places[] = {backend, architecture, NULL};
        phrase both = phrase_of("%s@%s", backend, architecture);
        bool here = fnmatch(entry->where, both.text, FNM_CASEFOLD) == 0;
        for (const char *const *place = places; *place; place++)
            here |= fnmatch(entry->where, *place, FNM_CASEFOLD) == 0;
        if (!here || fnmatch(entry->glob, name, FNM_CASEFOLD) != 0)
            continue;
        ++*(failed ? &entry->failures : &entry->passes);
        first = first ? first : entry;
    }
    return first;
}

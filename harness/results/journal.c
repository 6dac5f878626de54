// Writes results.json, one result to a line, each handed to the system as it arrives.
#include "results/journal.h"

#include "core/base.h"
#include "results/draft.h"
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

struct journal {
    draft draft;
    tally tally;
    double started;
    bool has_results;
    json_t *keys;
};

static assay_status make_folders(const char *folder, assay_error *error) {
    char path[PATH_MAX];
    if (!*folder)
        return assay_fail(error, ASSAY_BAD_INPUT, "the folder for the reports has an empty name");
    TRY(path_in_folder(path, folder, "", error));
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return assay_fail(error, ASSAY_BAD_INPUT, "cannot make the folder %s: %s", folder, strerror(errno));
        *slash = '/';
    }
    return ASSAY_OK;
}

// If this run is killed, the reports of the last one must not be taken for its own.
static assay_status remove_reports(const char *folder, assay_error *error) {
    static const char *const names[] = {JUNIT_FILE, RESULTS_FILE, MARKDOWN_FILE, HTML_FILE};
    for (int i = 0; i < ASSAY_COUNT(names); i++) {
        char path[PATH_MAX];
        TRY(path_in_folder(path, folder, names[i], error));
        if (unlink(path) != 0 && errno != ENOENT)
            return assay_fail(error, ASSAY_BAD_INPUT, "cannot replace %s: %s", path, strerror(errno));
    }
    return ASSAY_OK;
}

static bool write_value(journal *journal, const char *before, const json_t *value) {
    fputs(before, journal->draft.file);
    return json_dumpf(value, journal->draft.file, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9)) == 0;
}

static bool write_new_value(journal *journal, const char *before, json_t *value) {
    bool written = write_value(journal, before, value);
    json_decref(value);
    return written;
}

assay_status journal_open(const char *folder, const json_t *environment, journal **opened, assay_error *error) {
    *opened = NULL;
    TRY(make_folders(folder, error));
    journal *journal = calloc(1, sizeof *journal);
    if (!journal)
        return out_of_memory(error);
    journal->started = seconds_now();
    assay_status status = draft_open(&journal->draft, folder, RESULTS_FILE, error);
    if (status != ASSAY_OK) {
        free(journal);
        return status;
    }
    bool written = write_new_value(journal, "{\"format\": ", json_integer(RESULTS_FORMAT)) &&
                   write_value(journal, ",\n\"environment\": ", environment ? environment : json_null());
    fputs(",\n\"results\": [", journal->draft.file);
    if (remove_reports(folder, error) != ASSAY_OK || draft_flush(&journal->draft, written, error) != ASSAY_OK) {
        draft_finish(&journal->draft, false, &NO_ERROR);
        free(journal);
        error->category = ASSAY_BAD_INPUT;
        return ASSAY_BAD_INPUT;
    }
    *opened = journal;
    return ASSAY_OK;
}

assay_status journal_append(journal *journal, const result *result, assay_error *error) {
    bool written = write_new_value(journal, journal->has_results ? ",\n" : "\n", result_to_json(result));
    journal->has_results = true;
    journal->tally.outcomes[result->outcome]++;
    return draft_flush(&journal->draft, written, error);
}

const tally *journal_tally(const journal *journal) {
    return &journal->tally;
}

void journal_add_keys(journal *journal, json_t *keys) {
    journal->keys = keys;
}

static json_t *summary_to_json(const tally *tally) {
    return json_pack("{sIsIsIsI}", "passed", (json_int_t)tally_verdicts(tally, VERDICT_PASS), "failed",
                     (json_int_t)tally_verdicts(tally, VERDICT_FAIL), "errors",
                     (json_int_t)tally_verdicts(tally, VERDICT_ERROR), "skipped",
                     (json_int_t)tally_verdicts(tally, VERDICT_SKIP));
}

assay_status journal_close(journal *journal, const json_t *ceilings, const char *problem, assay_error *error) {
    bool written = write_value(journal, "\n],\n\"complete\": ", json_boolean(!problem)) &&
                   (!problem || write_new_value(journal, ",\n\"problem\": ", text_to_json(problem))) &&
                   (ceilings ? write_value(journal, ",\n\"ceilings\": ", ceilings)
                             : write_new_value(journal, ",\n\"ceilings\": ", json_array())) &&
                   write_new_value(journal, ",\n\"seconds\": ", json_real(seconds_now() - journal->started)) &&
                   write_new_value(journal, ",\n\"summary\": ", summary_to_json(&journal->tally));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(journal->keys, key, value) {
        written = written && fprintf(journal->draft.file, ",\n\"%s", key) > 0 && write_value(journal, "\": ", value);
    }
    json_decref(journal->keys);
    fputs("}\n", journal->draft.file);
    assay_status status = draft_finish(&journal->draft, written, error);
    free(journal);
    return status;
}

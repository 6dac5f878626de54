// Makes all the reports of a run from its results.json.
#include "report/report.h"

#include "report/document.h"
#include "report/junit.h"
#include "report/wording.h"
#include "results/draft.h"
#include <errno.h>
#include <locale.h>

static assay_status read_digest(const char *folder, digest *digest, assay_error *error) {
    char path[PATH_MAX];
    TRY(path_in_folder(path, folder, RESULTS_FILE, error));
    FILE *file = fopen(path, "re");
    if (!file)
        return assay_fail(error, ASSAY_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    assay_status status = results_read(file, digest_add, digest, &digest->header, error);
    fclose(file);
    if (status != ASSAY_OK)
        return assay_fail(error, status, "%s", store_text(digest->store, "%s: %s", path, error->detail));
    return digest->store->exhausted ? out_of_memory(error) : ASSAY_OK;
}

static assay_status write_files(const char *folder, digest *digest, const document *document, assay_error *error) {
    draft draft;
    TRY(draft_open(&draft, folder, JUNIT_FILE, error));
    TRY(draft_finish(&draft, render_junit(digest, draft.file) && !digest->store->exhausted, error));
    TRY(draft_open(&draft, folder, MARKDOWN_FILE, error));
    render_markdown(document, draft.file);
    TRY(draft_finish(&draft, true, error));
    TRY(draft_open(&draft, folder, HTML_FILE, error));
    return draft_finish(&draft, render_html(document, draft.file), error);
}

static assay_status report(const char *folder, FILE *console, digest *digest, assay_error *error) {
    document document = {.store = digest->store};
    TRY(read_digest(folder, digest, error));
    compose_summary(&document, digest);
    const char *place = store_text(digest->store, "%s", folder), *counts = word_tally(digest->store, &digest->tally);
    if (digest->store->exhausted)
        return out_of_memory(error);
    TRY(write_files(folder, digest, &document, error));
    render_console(&document, console);
    fprintf(console, "\nReports in %s: " JUNIT_FILE ", " RESULTS_FILE ", " MARKDOWN_FILE ", " HTML_FILE "\n%s\n%s\n",
            place, document.title, counts);
    fflush(console);
    return ASSAY_OK;
}

assay_status report_run(const char *folder, FILE *console, int *exit_status, assay_error *error) {
    // A library in this process may have chosen a locale with a decimal comma.
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return out_of_memory(error);
    locale_t previous = uselocale(plain);
    store store = {0};
    digest digest = {.store = &store};
    assay_status status = report(folder, console, &digest, error);
    if (status == ASSAY_OK)
        *exit_status = digest_exit_status(&digest);
    else
        *exit_status = status == ASSAY_BAD_INPUT ? EXIT_BAD_INPUT : EXIT_NOT_RUN;
    json_decref(digest.header);
    store_free(&store);
    uselocale(previous);
    freelocale(plain);
    return status;
}

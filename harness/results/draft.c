// Writes a file under a temporary name, and renames it when it is whole.
#include "results/draft.h"

#include "core/base.h"
#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

assay_status path_in_folder(char path[PATH_MAX], const char *folder, const char *name, assay_error *error) {
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return assay_fail(error, ASSAY_BAD_INPUT, "the folder's name is too long: %.200s...", folder);
    return ASSAY_OK;
}

assay_status draft_open(draft *draft, const char *folder, const char *name, assay_error *error) {
    char partial_name[NAME_MAX];
    snprintf(partial_name, sizeof partial_name, "%s.partial", name);
    TRY(path_in_folder(draft->path, folder, name, error));
    TRY(path_in_folder(draft->partial_path, folder, partial_name, error));
    draft->fault = 0;
    // It is emptied only under the lock, since it may be another run's.
    draft->file = fopen(draft->partial_path, "ae");
    if (!draft->file)
        return assay_fail(error, ASSAY_BAD_INPUT, "cannot write %s: %s", draft->path, strerror(errno));
    if (flock(fileno(draft->file), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        fclose(draft->file);
        return assay_fail(error, ASSAY_BAD_INPUT, "another run is writing %s; give each run its own --out",
                          draft->path);
    }
    if (ftruncate(fileno(draft->file), 0) != 0)
        draft->fault = errno;
    return ASSAY_OK;
}

assay_status draft_flush(draft *draft, bool written, assay_error *error) {
    if (!draft->fault && (fflush(draft->file) != 0 || ferror(draft->file) || !written))
        draft->fault = errno ? errno : EIO;
    if (draft->fault)
        return assay_fail(error, ASSAY_SYSTEM_ERROR, "cannot write %s: %s", draft->path, strerror(draft->fault));
    return ASSAY_OK;
}

assay_status draft_finish(draft *draft, bool written, assay_error *error) {
    // A network file system may tell of a full disk only at the fsync.
    if (draft_flush(draft, written, error) == ASSAY_OK &&
        (fsync(fileno(draft->file)) != 0 || rename(draft->partial_path, draft->path) != 0))
        draft->fault = errno;
    assay_status status = draft_flush(draft, true, error);
    if (status != ASSAY_OK)
        unlink(draft->partial_path);
    fclose(draft->file);
    return status;
}

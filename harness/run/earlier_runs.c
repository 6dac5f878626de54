// Keeps the evidence of the earlier qualifications in a fleet's folder.
#include "run/earlier_runs.h"

#include "results/atomic_file.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define CLAIM_FILE ".claim"

static assay_status lock_folder(const char *folder, int *claim, assay_error *error) {
    char path[PATH_MAX];
    TRY(make_folders(folder, error));
    TRY(path_in_folder(path, folder, CLAIM_FILE, error));
    release_folder(*claim);
    *claim = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (flock(*claim, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return assay_fail(error, ASSAY_BAD_INPUT, "another run is writing %s; give each run its own --out", folder);
    return ASSAY_OK;
}

assay_status claim_folder(const request *request, int *claim, assay_error *error) {
    if (!request->qualifies)
        return ASSAY_OK;
    bool is_taken = access(request->folder, F_OK) == 0;
    TRY(lock_folder(request->folder, claim, error));
    if (!is_taken || request->resume)
        return ASSAY_OK;
    char kept[PATH_MAX + 16];
    int number = 0;
    do
        snprintf(kept, sizeof kept, "%s.%d", request->folder, ++number);
    while (access(kept, F_OK) == 0);
    if (rename(request->folder, kept) != 0)
        return assay_fail(error, ASSAY_SYSTEM_ERROR, "cannot keep the earlier run in %s: %s", request->folder,
                          strerror(errno));
    return lock_folder(request->folder, claim, error);
}

void release_folder(int claim) {
    if (claim >= 0)
        close(claim);
}

static bool has_file(DIR *folder, const char *name) {
    return folder && faccessat(dirfd(folder), name, F_OK, 0) == 0;
}

bool holds_other_runs(const request *request) {
    DIR *folder = opendir(request->folder);
    int runs = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        runs += *entry->d_name != '.' && has_file(folder, phrase_of("%s/.", entry->d_name).text);
    if (folder)
        closedir(folder);
    return runs > request->place.cards;
}

// A merge of qualifications leaves both files, and until then the runs' claims show.
bool holds_a_fleet(const char *folder) {
    DIR *entries = opendir(folder);
    bool holds = has_file(entries, DRAIN_FILE) && has_file(entries, METRICS_FILE);
    for (const struct dirent *entry; entries && !holds && (entry = readdir(entries));)
        holds = *entry->d_name != '.' && has_file(entries, phrase_of("%s/" CLAIM_FILE, entry->d_name).text);
    if (entries)
        closedir(entries);
    return holds;
}

// Keeps the cards of a node in step.
#include "qualify/meeting.h"

#include "results/atomic_file.h"
#include "run/process.h"
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

// A run has a read lock on the byte of each barrier that it has not reached.
enum { TURN, FIRST_BARRIER, MOST_BARRIERS = 64, NAP_MICROSECONDS = 10000 };

static int lock_bytes(const meeting *meeting, short type, int first, int count) {
    return fcntl(meeting->file, F_OFD_SETLK, &(struct flock){.l_type = type, .l_start = first, .l_len = count});
}

static bool is_locked_by_another(const meeting *meeting, int byte) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(meeting->file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

meeting meeting_join(const request *request) {
    char path[PATH_MAX];
    phrase name = phrase_of(".cards-of-%s", node_name().text);
    meeting meeting = {-1};
    if (request->place.neighbours > 1 &&
        path_in_folder(path, outermost_folder(request), name.text, &NO_ERROR) == ASSAY_OK)
        meeting.file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    lock_bytes(&meeting, F_RDLCK, FIRST_BARRIER, MOST_BARRIERS);
    return meeting;
}

void meeting_wait(const meeting *meeting, int barrier) {
    lock_bytes(meeting, F_UNLCK, FIRST_BARRIER, barrier + 1);
    while (!interrupted && is_locked_by_another(meeting, FIRST_BARRIER + barrier))
        usleep(NAP_MICROSECONDS);
}

void meeting_take_turn(const meeting *meeting) {
    while (!interrupted && lock_bytes(meeting, F_WRLCK, TURN, 1) != 0 && (errno == EAGAIN || errno == EACCES))
        usleep(NAP_MICROSECONDS);
}

void meeting_end_turn(const meeting *meeting) {
    lock_bytes(meeting, F_UNLCK, TURN, 1);
}

void meeting_leave(const meeting *meeting) {
    if (meeting->file >= 0)
        close(meeting->file);
}

// Shows how far a run has come.
#include "report/report.h"

#include "core/base.h"
#include <sys/ioctl.h>
#include <unistd.h>

#define REDRAW_SECONDS 0.1
#define LOG_SECONDS 10.0
#define ERASE_LINE "\r\033[K"

struct progress {
    FILE *stream;
    bool terminal;
    int64_t total, done;
    tally tally;
    double started, shown;
};

static void show(progress *progress, double now) {
    static const char filled[] = "##############################";
    char counts[128];
    snprintf(counts, sizeof counts, "%" PRId64 " of %" PRId64 " results, %" PRId64 " failed, %.0f s", progress->done,
             progress->total, tally_failed(&progress->tally), now - progress->started);
    if (progress->terminal) {
        int length = (int)sizeof filled - 1;
        char line[256];
        snprintf(line, sizeof line, "[%-*.*s] %s", length,
                 (int)smaller(length * progress->done / larger(progress->total, 1), length), filled, counts);
        // A line that wraps could not be drawn over.
        struct winsize window = {0};
        ioctl(fileno(progress->stream), TIOCGWINSZ, &window);
        fprintf(progress->stream, ERASE_LINE "%.*s", window.ws_col ? window.ws_col - 1 : 79, line);
    } else {
        fprintf(progress->stream, "%s\n", counts);
    }
    fflush(progress->stream);
    progress->shown = now;
}

progress *progress_start(FILE *stream, int64_t total) {
    progress *progress = malloc(sizeof *progress);
    if (!progress)
        return NULL;
    const char *kind = getenv("TERM");
    bool terminal = isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
    double now = seconds_now();
    *progress = (struct progress){.stream = stream, .terminal = terminal, .total = total, .started = now, .shown = now};
    if (terminal)
        show(progress, now);
    return progress;
}

void progress_add(progress *progress, const result *result) {
    if (!progress)
        return;
    progress->done++;
    progress->tally.outcomes[result->outcome]++;
    double now = seconds_now();
    if (now - progress->shown >= (progress->terminal ? REDRAW_SECONDS : LOG_SECONDS))
        show(progress, now);
}

void progress_end(progress *progress) {
    if (progress && progress->terminal) {
        fputs(ERASE_LINE, progress->stream);
        fflush(progress->stream);
    }
    free(progress);
}

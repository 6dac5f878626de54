// Counts outcomes, and turns the counts into an exit status.
#include "results/journal.h"

int64_t tally_verdicts(const tally *tally, verdict verdict) {
    int64_t count = 0;
    for (outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        count += outcome_verdict(outcome) == verdict ? tally->outcomes[outcome] : 0;
    return count;
}

int64_t tally_failed(const tally *tally) {
    return tally_verdicts(tally, VERDICT_FAIL) + tally_verdicts(tally, VERDICT_ERROR);
}

int tally_exit_status(const tally *tally, bool complete) {
    int64_t slow = tally->outcomes[OUTCOME_SLOW];
    if (tally_failed(tally) > slow)
        return EXIT_WRONG;
    if (!complete || tally->outcomes[OUTCOME_NOT_RUN] > 0 || tally->outcomes[OUTCOME_PASS] + slow == 0)
        return EXIT_NOT_RUN;
    return slow > 0 ? EXIT_SLOW : EXIT_PASSED;
}

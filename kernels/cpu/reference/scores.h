// The scores of a bundle of queries with up to SIDE keys at a time, and their softmax, in f64.
#ifndef REFERENCE_SCORES_H
#define REFERENCE_SCORES_H

#include "query.h"

// Loops over the keys run on to a whole number of lanes, where the scores are -inf.
enum { LANES = 8 };

typedef struct key_scores {
    int keys;
    bool has_magnitudes;
    square scores;     // -inf for a key that the query does not see
    square magnitudes; // what a score's rounding errors are relative to; 0 for such a key, or if it is not finite
    square capped;     // with a softcap, the tanh
} key_scores;

void find_scores(const bundle *queries, const row_set *q, int64_t first_key, int64_t end, key_scores *found);

// One query's softmax over the keys so far.
typedef struct running_softmax {
    double top, total; // the largest score or sink, and the sum of exp(score - top)
    double seen, highest_score;
    double lowest_score, largest_magnitude; // these two only where the scores have magnitudes
} running_softmax;

running_softmax start_softmax(double sink);
// Gives the weights of a query's further keys, and returns the factor by which its earlier weights have shrunk.
double continue_softmax(running_softmax *self, const key_scores *found, int member, double weights[SIDE]);
// weights = exp(scores - top), and 0 for a score of -inf. No score may lie far above `top`.
void find_weights(const double scores[SIDE], int keys, double top, double weights[SIDE]);

static inline double sum_of_lanes(const double lanes[LANES]) {
    return ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]));
}

#endif

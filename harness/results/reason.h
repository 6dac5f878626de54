// What a reason in a card's results is `against`, if it is the work of many cards and so need not be that card's fault.
#ifndef RESULTS_REASON_H
#define RESULTS_REASON_H

#define AGAINST_NODE "node"
#define AGAINST_FABRIC "fabric"

#endif

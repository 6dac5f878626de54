// A node of simulated cards, which have the faults that the environment gives them.
//
//   CARDS=4 CARD_FAULTS='stuck-bit@2 slow=0.1' LD_LIBRARY_PATH=build/tests/nvml
//   assay qualify --plugin build/tests/card.so --device card:all -e 'add f32 a=8 b=8'
//
// CARDS is their number, by default 1. A fault is NAME[=AMOUNT][@CARD]; its amount is 1 and it is of every card, unless
// it says otherwise. Each file lists the faults that it acts on. CARD_MODEL and CARD_DRIVER name those, and cards of
// nodes with another number as CARD_NODE have other UUIDs. With the fault `nameless`, a card has AMD's stand-in for
// one.
#ifndef TESTS_CARD_CARD_H
#define TESTS_CARD_CARD_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline int setting(const char *variable, int otherwise) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static inline int card_count(void) {
    return setting("CARDS", 1);
}

// The amount of the fault, or 0 if the card does not have it.
static inline double fault(const char *name, int card) {
    for (const char *word = getenv("CARD_FAULTS"); word && *(word += strspn(word, " ")); word += strcspn(word, " ")) {
        if (strcspn(word, "=@ ") != strlen(name) || strncmp(word, name, strlen(name)) != 0)
            continue;
        char *rest = (char *)word + strlen(name);
        double amount = *rest == '=' ? strtod(rest + 1, &rest) : 1;
        if (*rest != '@' || strtol(rest + 1, NULL, 10) == card)
            return amount;
    }
    return 0;
}

// Through it, the double of NCCL reaches the card.
typedef struct card_stream {
    int card;
    void (*spend)(double seconds);
} card_stream;

enum { FIRST_BUS = 0x1a, NAME_BYTES = 32 };

static inline void write_uuid(int card, char text[NAME_BYTES]) {
    snprintf(text, NAME_BYTES, "GPU-%04d-%04d", setting("CARD_NODE", 0), card);
    if (fault("nameless", card))
        snprintf(text, NAME_BYTES, "GPU-XX");
}

static inline void write_pci_address(int card, char text[NAME_BYTES]) {
    snprintf(text, NAME_BYTES, "0000:%02X:00.0", FIRST_BUS + card);
}

#endif

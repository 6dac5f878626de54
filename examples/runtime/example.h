// What the example programs share. Each takes the name of a device, and with none uses the best one present.
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <assay/assay.h>
#include <stdlib.h>

// Ends the program unless a call, which fills in `error`, returns the status.
#define EXPECT(status, call) expect((status), (call), &error)
#define CHECK(call) EXPECT(ASSAY_OK, call)

static inline void expect(assay_status wanted, assay_status status, const assay_error *error) {
    if (status != ASSAY_OK)
        assay_error_print(error, status == wanted ? stdout : stderr);
    if (status != wanted) {
        fprintf(stderr, "expected %s, and got %s\n", assay_status_name(wanted), assay_status_name(status));
        exit(1);
    }
}

static inline void verify(bool right, const char *what) {
    printf("%s: %s\n", what, right ? "verified" : "WRONG");
    if (!right)
        exit(1);
}

static inline assay_context *open_device(int count, char **words, assay_runtime **runtime) {
    assay_error error;
    assay_context *device = NULL;
    CHECK(assay_open(runtime, &error));
    CHECK(assay_context_open(*runtime, count > 1 ? words[1] : NULL, &device, &error));
    printf("device %s: %s\n", assay_context_name(device), assay_context_facts(device)->name);
    return device;
}

#endif

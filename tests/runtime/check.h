// What the tests of libassay's public interface share. They need no library but that, so they run on any GPU machine.
#ifndef TESTS_RUNTIME_CHECK_H
#define TESTS_RUNTIME_CHECK_H

#include <assay/assay.h>
#include <assay/element.h>
#include <stdlib.h>

// Each test gets a runtime of its own, which must have no leaks afterwards.
typedef struct fixture {
    assay_runtime *runtime;
    assay_context *device, *host;
} fixture;

typedef struct test {
    const char *name;
    void (*run)(fixture *self, assay_error *error);
    struct test *next;
} test;

void add_test(test *added);

#define TEST(name)                                                                                                     \
    static void name(fixture *self, assay_error *error);                                                               \
    __attribute__((constructor)) static void add_##name(void) {                                                        \
        static test own = {#name, name, NULL};                                                                         \
        add_test(&own);                                                                                                \
    }                                                                                                                  \
    static void name(__attribute__((unused)) fixture *self, assay_error *error)

_Noreturn void fail(const char *file, int line, const char *text, const assay_error *error);
#define REQUIRE(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, error))
#define OK(call) REQUIRE((call) == ASSAY_OK)
// The call gives that status, and its error says these words.
#define REFUSED(call, status, words) REQUIRE((call) == (status) && error->category == (status) && says(error, words))
bool says(const assay_error *error, const char *words);

#define SHAPE(type, ...) (&(assay_shape){ASSAY_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}, .dtype = (type)})
#define FLOATS(...) ASSAY_COUNT(((float[]){__VA_ARGS__})), ((float[]){__VA_ARGS__})
#define CALL(op, ...) (&(assay_request){ASSAY_REQUEST(op), .inputs = {__VA_ARGS__}})
#define CALL_INTO(out, op, ...) (&(assay_request){ASSAY_REQUEST(op), .inputs = {__VA_ARGS__}, .outputs = {out}})

// These tensors last until the test ends, and are for its main thread to make.
assay_tensor *kept(assay_tensor *tensor);
assay_tensor *vector(assay_context *context, int count, const float *values);
assay_tensor *ones(assay_context *context, const assay_shape *shape);
assay_tensor *result_of(assay_request *request);
// A vector of some of a dense tensor's elements.
assay_tensor *part_of(assay_context *context, const assay_tensor *whole, int64_t first, int64_t count, int64_t step);

bool holds(const assay_tensor *tensor, int count, const float *values);
assay_queue *queue_on(assay_context *context, assay_queue_options options);
assay_queue_statistics statistics_of(assay_queue *queue);
assay_memory memory_of(assay_context *context, const char *op);

#endif

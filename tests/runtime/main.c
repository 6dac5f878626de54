// runtime DEVICE [GLOB] runs the tests of libassay's public interface on a device.
#include "check.h"

#include <fnmatch.h>
#include <locale.h>

static test *tests;
static assay_tensor *tensors[1024];
static int tensor_count;

void add_test(test *added) {
    test **link = &tests;
    while (*link)
        link = &(*link)->next;
    *link = added;
}

_Noreturn void fail(const char *file, int line, const char *text, const assay_error *error) {
    fprintf(stderr, "%s:%d: this does not hold: %s\nthe last status was ", file, line, text);
    assay_error_print(error, stderr);
    fflush(NULL);
    _Exit(1);
}

bool says(const assay_error *error, const char *words) {
    return strstr(error->detail, words) || strstr(error->expected, words) || strstr(error->got, words);
}

assay_tensor *kept(assay_tensor *tensor) {
    assay_error *error = &(assay_error){0};
    REQUIRE(tensor_count < ASSAY_COUNT(tensors));
    return tensors[tensor_count++] = tensor;
}

assay_tensor *vector(assay_context *context, int count, const float *values) {
    assay_error *error = &(assay_error){0};
    assay_tensor *made = NULL;
    OK(assay_tensor_from_host(context, SHAPE(ASSAY_F32, count), values, &made, error));
    return kept(made);
}

assay_tensor *ones(assay_context *context, const assay_shape *shape) {
    assay_error *error = &(assay_error){0};
    assay_tensor *made = NULL;
    OK(assay_tensor_ones(context, shape, &made, error));
    return kept(made);
}

assay_tensor *result_of(assay_request *request) {
    assay_error *error = &(assay_error){0};
    OK(assay_dispatch(request, error));
    return kept(request->outputs[0]);
}

assay_tensor *part_of(assay_context *context, const assay_tensor *whole, int64_t first, int64_t count, int64_t step) {
    assay_error *error = &(assay_error){0};
    assay_tensor *made = NULL;
    DLTensor view = *assay_tensor_view(whole);
    view.byte_offset = (uint64_t)(first * assay_element_bytes(&view));
    view.ndim = 1;
    view.shape = &count;
    view.strides = &step;
    OK(assay_tensor_wrap(context, &view, &made, error));
    return kept(made);
}

bool holds(const assay_tensor *tensor, int count, const float *values) {
    assay_error *error = &(assay_error){0};
    float found[64];
    REQUIRE(assay_element_count(assay_tensor_view(tensor)) == count && count <= ASSAY_COUNT(found));
    OK(assay_tensor_to_host(tensor, found, error));
    for (int i = 0; i < count; i++)
        if (found[i] != values[i])
            return false;
    return true;
}

assay_queue *queue_on(assay_context *context, assay_queue_options options) {
    assay_error *error = &(assay_error){0};
    assay_queue *queue = NULL;
    options.size = sizeof options;
    OK(assay_queue_open(context, &options, &queue, error));
    return queue;
}

assay_queue_statistics statistics_of(assay_queue *queue) {
    assay_error *error = &(assay_error){0};
    assay_queue_statistics statistics = {.size = sizeof statistics};
    OK(assay_queue_measure(queue, &statistics, error));
    return statistics;
}

assay_memory memory_of(assay_context *context, const char *op) {
    assay_error *error = &(assay_error){0};
    assay_memory memory = {.size = sizeof memory};
    OK(assay_memory_measure(context, op, &memory, error));
    return memory;
}

int main(int count, char **words) {
    assay_error *error = &(assay_error){0};
    int passed = 0;
    setlocale(LC_ALL, "");
    for (const test *each = tests; each; each = each->next) {
        if (count > 2 && fnmatch(words[2], each->name, 0) != 0)
            continue;
        fixture self;
        OK(assay_open(&self.runtime, error));
        OK(assay_context_open(self.runtime, count > 1 ? words[1] : NULL, &self.device, error));
        OK(assay_context_open(self.runtime, "cpu", &self.host, error));
        printf("%s: %s\n", assay_context_name(self.device), each->name);
        fflush(stdout);
        each->run(&self, error);
        while (tensor_count)
            assay_tensor_free(tensors[--tensor_count]);
        REQUIRE(assay_close(self.runtime, stderr) == 0);
        passed++;
    }
    printf("%d passed\n", passed);
    return !passed;
}

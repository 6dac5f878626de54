// Fuzzes the reader of suites and case lines. Whatever it accepts must print as a line that reads back the same.
#include "cases/suite.h"
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    // An include would read this machine's files, and long numbers in ranges only make a million valid lines.
    for (size_t i = 0, digits = 0; i < size; i++) {
        digits = data[i] >= '0' && data[i] <= '9' ? digits + 1 : 0;
        if (data[i] == '/' || (digits > 2 && (memmem(data, size, "..", 2) || memmem(data, size, "wise", 4))))
            return 0;
    }
    int file = -1;
    op_set ops = {0};
    case_list list = {.ops = &ops};
    assay_error error = NO_ERROR;
    if (case_list_add_path(&list, path_of_input(data, size, &file).text, &error) != ASSAY_OK && !*error.detail)
        abort();
    for (int64_t i = 0; i < list.count; i++) {
        test_case parsed;
        case_line line;
        if (case_parse(&ops, list.cases[i].name, &parsed, &error) != ASSAY_OK)
            abort();
        case_print(&parsed, &line);
        if (strcmp(line.text, list.cases[i].name) != 0)
            abort();
    }
    case_list_free(&list);
    close(file);
    return 0;
}

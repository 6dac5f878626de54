// Owns the records and texts of a report.
#include "report/store.h"

#include "results/text.h"
#include <search.h>

static void link_entry(list *list, entry *entry) {
    if (list->last)
        list->last->next = entry;
    else
        list->first = entry;
    entry->next = NULL;
    list->last = entry;
    list->count++;
}

void *store_allocate(store *store, size_t size) {
    entry *allocation = calloc(1, sizeof(entry) + size);
    if (!allocation) {
        store->exhausted = true;
        return NULL;
    }
    link_entry(&store->allocations, allocation);
    return allocation + 1;
}

static void leave(void *record) {
    (void)record;
}

void store_free(store *store) {
    tdestroy(store->index, leave);
    for (entry *allocation = store->allocations.first, *next; allocation; allocation = next) {
        next = allocation->next;
        free(allocation);
    }
}

void store_end_scratch(store *scratch, store *lasting) {
    lasting->exhausted |= scratch->exhausted;
    store_free(scratch);
}

char *store_text_of(store *store, const char *format, va_list arguments) {
    char *raw, *clean = NULL;
    if (vasprintf(&raw, format, arguments) >= 0) {
        clean = text_printable(raw);
        free(raw);
    }
    size_t size = clean ? strlen(clean) + 1 : 0;
    char *text = clean ? store_allocate(store, size) : NULL;
    if (text)
        memcpy(text, clean, size);
    else
        store->exhausted = true;
    free(clean);
    return text ? text : "";
}

char *store_text(store *store, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = store_text_of(store, format, arguments);
    va_end(arguments);
    return text;
}

uint64_t key_of(const char *const *texts, size_t count) {
    uint64_t key = HASH_START;
    for (size_t i = 0; i < count; i++) {
        const char *text = or_else(texts[i], "");
        key = hash_bytes(key, text, strlen(text) + 1);
    }
    return key;
}

void *list_add(store *store, list *list, size_t size) {
    entry *entry = store_allocate(store, size);
    if (entry)
        link_entry(list, entry);
    return entry;
}

void list_add_note(store *store, list *list, const char *text) {
    note *note = list_add(store, list, sizeof *note);
    if (note)
        note->text = text;
}

static int compare_keys(const void *a, const void *b) {
    uint64_t left = ((const entry *)a)->key, right = ((const entry *)b)->key;
    return (left > right) - (left < right);
}

void *list_find(store *store, list *list, uint64_t key, size_t size, int64_t limit) {
    // One index serves all lists, so the list's address is part of the key.
    uintptr_t address = (uintptr_t)list;
    entry wanted = {.key = hash_bytes(key, &address, sizeof address)};
    void **found = (void **)tfind(&wanted, &store->index, compare_keys);
    if (found)
        return *found;
    entry *entry = list->count < limit ? list_add(store, list, size) : NULL;
    if (entry) {
        entry->key = wanted.key;
        store->exhausted |= !tsearch(entry, &store->index, compare_keys);
    }
    return entry;
}

void list_sort(store *store, list *list, int (*compare)(const void *, const void *)) {
    size_t count = 0;
    void **records = (void **)store_allocate(store, (size_t)list->count * sizeof(void *));
    if (!records)
        return;
    for (entry *entry = list->first; entry; entry = entry->next)
        records[count++] = entry;
    qsort((void *)records, count, sizeof(void *), compare);
    *list = (struct list){0};
    for (size_t i = 0; i < count; i++)
        link_entry(list, records[i]);
}

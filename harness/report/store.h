// The memory of one report: records in lists, found by key, and clean text. All of it is freed at once.
#ifndef REPORT_STORE_H
#define REPORT_STORE_H

#include "results/access.h"

// The first member of every record.
typedef struct list_entry {
    struct list_entry *next;
    uint64_t key;
} entry;

// Records in the order of their arrival.
typedef struct list {
    void *first;
    entry *last;
    int64_t count;
} list;

#define EACH(type, item, list) for (struct type *item = (list).first; (item); (item) = (void *)(item)->entry.next)

typedef struct note {
    entry entry;
    const char *text;
} note;

// When memory runs out, records come as NULL, texts as "", and `exhausted` stays set.
typedef struct store {
    list allocations;
    void *index;
    bool exhausted;
} store;

// Zeroed memory.
void *store_allocate(store *store, size_t size);
void store_free(store *store);
// Frees a store of passing texts. If it ran out of memory, so has the lasting one.
void store_end_scratch(store *scratch, store *lasting);

// Formats a text, and replaces what is not printable.
__attribute__((format(printf, 2, 3))) char *store_text(store *store, const char *format, ...);
__attribute__((format(printf, 2, 0))) char *store_text_of(store *store, const char *format, va_list arguments);

// A hash of several texts, for which NULL is the same as "".
#define KEY(...) key_of((const char *[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *))
uint64_t key_of(const char *const *texts, size_t count);

// Adds a zeroed record.
void *list_add(store *store, list *list, size_t size);
void list_add_note(store *store, list *list, const char *text);
// The record with this key. One is added if there is none, unless the list has reached `limit`.
void *list_find(store *store, list *list, uint64_t key, size_t size, int64_t limit);
// `compare` is given pointers to pointers to records.
void list_sort(store *store, list *list, int (*compare)(const void *, const void *));

#endif

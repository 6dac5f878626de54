// Gathers the cases of a run from suites, golden files, folders and single lines.
#include "cases/suite.h"

#include "cases/expand.h"
#include "cases/fill.h"
#include "cases/generate_line.h"
#include "cases/golden.h"
#include "cases/words.h"
#include "core/home.h"
#include <ctype.h>
#include <errno.h>
#include <fts.h>
#include <strings.h>
#include <sys/stat.h>

enum { MAX_SUITE_READS = 10000, MAX_INCLUDE_DEPTH = 32 };

// A suite that is being read, and the line that it is at.
typedef struct reader {
    case_list *list;
    const struct reader *includer;
    json_t *variables;
    int *reads;
    struct stat identity;
    const op_set *ops;
    listed_case origin;
    bool wanted;         // false for a line that is meant for another device, which is only checked
    const char *sampled; // of a `pairwise` line, what follows its ops
    int64_t at_least;
} reader;

// assay's own suites and golden files speak of its own ops, also where a plugin's op hides one.
static const op_set *ops_for_file(const case_list *list, const char *file) {
    static const op_set built_in = {0};
    static const char *const folders[] = {"suites", "golden"};
    path real, folder;
    for (int i = 0; i < ASSAY_COUNT(folders) && list->ops->added_count && realpath(file, real.text); i++)
        if (realpath(home_path("%s", folders[i]).text, folder.text) &&
            strncmp(real.text, folder.text, strlen(folder.text)) == 0 && real.text[strlen(folder.text)] == '/')
            return &built_in;
    return list->ops;
}

static assay_status add_fills(const char *line, void *context, assay_error *error) {
    const reader *reader = context;
    reader->list->lines_read++;
    test_case parsed;
    TRY(case_parse(reader->ops, line, &parsed, error));
    if (!parsed.expect && case_validate(&parsed, error) != ASSAY_OK) {
        assay_status category = error->category;
        error_as_bad_input(error);
        APPEND(error->detail, "\n  To test that this call is refused, add expect=%s", status_name(category));
        return ASSAY_BAD_INPUT;
    }
    listed_case listed = reader->origin;
    listed.only_fill = parsed.fill != 0;
    unsigned fills = parsed.fill || parsed.expect ? parsed.fill : fills_of(parsed.call.op, parsed.call.dtype);
    parsed.timed = reader->list->timing == TIME_AS_WRITTEN
                       ? parsed.timed
                       : reader->list->timing == TIME_ALL && !parsed.expect && !parsed.queued;
    while (reader->wanted) {
        case_line canonical;
        parsed.fill = fills & -fills;
        case_print(&parsed, &canonical);
        if (strlen(canonical.text) > MAX_LINE_BYTES - sizeof " seed=9007199254740991")
            return assay_fail(error, ASSAY_BAD_INPUT, "the case grows past the limit of %d bytes", MAX_LINE_BYTES);
        listed.name = canonical.text;
        TRY(case_list_add(reader->list, listed, &parsed, error));
        parsed.timed = false;
        if (!(fills &= fills - 1))
            break;
    }
    return ASSAY_OK;
}

static assay_status add_sample(reader *reader, const char *line, bool covers_pairs, assay_error *error) {
    random_key key = {(uint64_t)reader->list->seed, hash_bytes(HASH_START, line, strlen(line))};
    return expand_line(line, reader->variables, &(sample){key, reader->at_least, covers_pairs}, add_fills, reader,
                       error);
}

// Each op of a line gets a sample of its own, since each has kernels of its own.
static assay_status add_pairwise(const char *op, void *context, assay_error *error) {
    reader *reader = context;
    case_line line = {""};
    APPEND(line.text, "%s %s", op, reader->sampled);
    return add_sample(reader, line.text, true, error);
}

// `words` are the count and the line.
static assay_status add_drawn(reader *reader, char *words, assay_error *error) {
    const char *count = take_word(&words);
    if (!read_integer(count, &reader->at_least) || reader->at_least < 1 || !words)
        return assay_fail(error, ASSAY_BAD_INPUT, "'draw' needs a count and a line, as in: draw 3 neg f32 x={1..999}");
    return add_sample(reader, trim(words), false, error);
}

static assay_status add_generated_case(const test_case *made, void *context, assay_error *error) {
    const reader *reader = context;
    return case_list_add_generated(reader->list, reader->origin, made, error);
}

static assay_status add_generated(const char *words, void *context, assay_error *error) {
    reader reader = *(struct reader *)context;
    case_list *list = reader.list;
    generate_line line;
    list->lines_read++;
    TRY(generate_line_read(reader.ops, words, &line, error));
    const assay_op *op = NULL;
    for (int i = 0; reader.wanted && (op = op_at(list->ops, i)); i++) {
        if ((line.op && op != line.op) || !op->signature || !case_list_may_take(list, op))
            continue;
        phrase source = generate_line_phrase(&line, op);
        reader.origin.source = source.text;
        TRY(generate_line_run(&line, op, list->backends, list->seed, add_generated_case, &reader, error));
    }
    return ASSAY_OK;
}

static assay_status read_suite(case_list *list, const char *path, const reader *includer, assay_error *error);

static assay_status include(const reader *reader, char *name, assay_error *error) {
    size_t length = strlen(name);
    if (length >= 2 && name[0] == '"' && name[length - 1] == '"') {
        name[length - 1] = '\0';
        name++;
    }
    if (!*name)
        return assay_fail(error, ASSAY_BAD_INPUT, "'include' needs the path of a suite");
    const char *own = reader->origin.path, *slash = strrchr(own, '/');
    char *path = NULL;
    if (asprintf(&path, "%.*s%s", slash && *name != '/' ? (int)(slash + 1 - own) : 0, own, name) < 0)
        return out_of_memory(error);
    assay_status status = read_suite(reader->list, path, reader, error);
    free(path);
    return status;
}

// Takes any number of "if CONDITION" off the front of a line.
static assay_status read_conditions(reader *reader, char **line, assay_error *error) {
    const case_list *list = reader->list;
    const struct {
        const char *name;
        bool holds;
    } conditions[] = {{"gpu", list->on_gpu}, {"cpu", !list->on_gpu}, {"plugin", list->has_plugin}};
    for (char *rest = NULL; (rest = after_keyword(*line, "if"));) {
        spelling spelling = {.word = take_word(&rest)};
        int i = 0;
        for (; i < ASSAY_COUNT(conditions) && strcasecmp(conditions[i].name, spelling.word) != 0; i++)
            spelling_offer(&spelling, conditions[i].name);
        if (i == ASSAY_COUNT(conditions))
            return spelling_refuse(&spelling, "condition", error);
        if (!rest)
            return assay_fail(error, ASSAY_BAD_INPUT, "nothing follows 'if %s'", spelling.word);
        reader->wanted &= conditions[i].holds;
        reader->origin.only_on_gpu |= strcmp(conditions[i].name, "gpu") == 0;
        *line = trim(rest);
    }
    return ASSAY_OK;
}

// A plugin may have an op of the keyword's name, but no dtype starts with a digit as a count does.
static char *after_counted_keyword(const reader *reader, char *line, const char *keyword) {
    char *rest = after_keyword(line, keyword);
    return rest && (!op_named(reader->ops, keyword) || isdigit((unsigned char)*rest)) ? rest : NULL;
}

static assay_status read_suite_line(char *line, int number, void *context, assay_error *error) {
    reader reader = *(struct reader *)context;
    line[strcspn(line, "#")] = '\0';
    line = trim(line);
    if (!*line)
        return ASSAY_OK;
    TRY(read_conditions(&reader, &line, error));
    char *rest = after_keyword(line, "include");
    reader.list->lines_read += rest && !reader.wanted;
    if (rest)
        return reader.wanted ? include(&reader, rest, error) : ASSAY_OK;
    tidy(line);
    if ((rest = after_keyword(line, "let")))
        return reader.wanted ? define_variables(reader.variables, rest, error) : ASSAY_OK;
    reader.origin.line = number;
    reader.origin.source = case_list_keep(reader.list, line, NULL);
    if (!reader.origin.source)
        return out_of_memory(error);
    if ((rest = after_counted_keyword(&reader, line, "generate")))
        return expand_line(rest, reader.variables, NULL, add_generated, &reader, error);
    if ((rest = after_counted_keyword(&reader, line, "draw")))
        return add_drawn(&reader, rest, error);
    if (!(rest = after_keyword(line, "pairwise")))
        return expand_line(line, reader.variables, NULL, add_fills, &reader, error);
    reader.at_least = *rest >= '0' && *rest <= '9' ? strtoll(rest, &rest, 10) : 0;
    rest = trim(rest);
    const char *ops = strsep(&rest, " ");
    reader.sampled = rest ? rest : "";
    return expand_line(ops, reader.variables, NULL, add_pairwise, &reader, error);
}

static assay_status read_suite(case_list *list, const char *path, const reader *includer, assay_error *error) {
    int reads = 0, depth = 0;
    reader reader = {.list = list, .includer = includer, .reads = includer ? includer->reads : &reads, .wanted = true};
    if (stat(path, &reader.identity) != 0)
        return assay_fail(error, ASSAY_BAD_INPUT, "%s: %s", path, strerror(errno));
    for (const struct reader *outer = includer; outer; outer = outer->includer, depth++)
        if (outer->identity.st_dev == reader.identity.st_dev && outer->identity.st_ino == reader.identity.st_ino)
            return assay_fail(error, ASSAY_BAD_INPUT, "include cycle: %s includes itself", path);
    if (++*reader.reads > MAX_SUITE_READS || depth > MAX_INCLUDE_DEPTH)
        return assay_fail(error, ASSAY_BAD_INPUT, "the suite is past the limit of %d includes, %d deep",
                          MAX_SUITE_READS, MAX_INCLUDE_DEPTH);
    bool added = false;
    reader.ops = ops_for_file(list, path);
    reader.origin.only_on_gpu = includer && includer->origin.only_on_gpu;
    reader.origin.path = case_list_keep(list, path, &added);
    if (!reader.origin.path)
        return out_of_memory(error);
    if (added && S_ISREG(reader.identity.st_mode))
        json_array_append_new(list->suites = list->suites ? list->suites : json_array(), json_string_nocheck(path));
    reader.variables = includer ? json_incref(includer->variables) : json_object();
    assay_status status = read_lines(path, read_suite_line, &reader, error);
    json_decref(reader.variables);
    return status;
}

assay_status case_list_add_line(case_list *list, const char *line, const char *origin, int number, assay_error *error) {
    int reads = 0;
    list->variables = list->variables ? list->variables : json_object();
    reader reader = {.list = list,
                     .ops = list->ops,
                     .variables = list->variables,
                     .reads = &reads,
                     .origin.path = origin,
                     .wanted = true};
    char copy[MAX_LINE_BYTES + 1];
    assay_status status =
        snprintf(copy, sizeof copy, "%s", line) > MAX_LINE_BYTES
            ? assay_fail(error, ASSAY_BAD_INPUT, "the line is longer than the limit of %d bytes", MAX_LINE_BYTES)
            : read_suite_line(copy, number, &reader, error);
    return status == ASSAY_OK ? status : error_at(error, "%s:%d", origin, number);
}

static assay_status add_golden(case_list *list, const char *path, assay_error *error) {
    golden golden;
    assay_status status = golden_read(ops_for_file(list, path), path, &golden, error);
    list->lines_read++;
    if (status == ASSAY_OK) {
        case_line name;
        case_print(&golden.parsed, &name);
        // Two files of one name and shape are told apart by their data.
        APPEND(name.text, " golden=%s@%08" PRIx32, basename(path), (uint32_t)(golden.hash >> 32));
        status = case_list_add(
            list, (listed_case){.name = name.text, .path = case_list_keep(list, path, NULL), .only_fill = true},
            &golden.parsed, error);
    }
    golden_free(&golden);
    return status;
}

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static assay_status add_file(case_list *list, const char *path, assay_error *error) {
    return has_extension(path, ".safetensors") ? add_golden(list, path, error) : read_suite(list, path, NULL, error);
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

assay_status case_list_add_path(case_list *list, const char *path, assay_error *error) {
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    if (!walk)
        return assay_fail(error, ASSAY_BAD_INPUT, "'%s': %s", path, strerror(errno));
    assay_status status = ASSAY_OK;
    int64_t lines_before = list->lines_read;
    bool is_folder = false;
    for (FTSENT *entry = NULL; status == ASSAY_OK && (entry = fts_read(walk));) {
        bool named = entry->fts_level == 0, folder = entry->fts_info == FTS_D || entry->fts_info == FTS_DP;
        is_folder |= folder;
        // Hidden files are an editor's or a file manager's, such as the ._ twins that macOS leaves.
        if (!named && *entry->fts_name == '.')
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
            status = assay_fail(error, ASSAY_BAD_INPUT, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if (!folder &&
                 (named || has_extension(entry->fts_name, ".suite") || has_extension(entry->fts_name, ".safetensors")))
            status = add_file(list, entry->fts_path, error);
    }
    fts_close(walk);
    // Beside other cases, it would go unnoticed that these are missing.
    if (status == ASSAY_OK && list->lines_read == lines_before)
        return assay_fail(error, ASSAY_BAD_INPUT, "%s holds no case%s", path,
                          is_folder ? ": a folder needs files that end in .suite or .safetensors" : "");
    return status;
}

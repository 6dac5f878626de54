// The cards that run collectives together. Only the first reads every note, so a large group costs the file system
// little.
#include "qualify/group.h"

#include "results/access.h"
#include "results/atomic_file.h"
#include "results/result.h"
#include <errno.h>
#include <unistd.h>

#define TERMS_FILE "terms"
enum { NAP_MICROSECONDS = 50000 };

group group_of(const request *request, reach reach) {
    const place *place = &request->place;
    int cards = (int)larger(place->cards, 1), local_ranks = place->neighbours / cards;
    bool is_local = reach == WITHIN_NODE;
    group made = {.rank = is_local ? place->local_rank : place->rank,
                  .ranks = is_local ? local_ranks : place->ranks,
                  .card = place->card,
                  .cards = cards,
                  .launch = phrase_of("%s", place->launch)};
    if (is_local ? place->neighbours > 1 : place->ranks > local_ranks)
        APPEND(made.folder.text, "%s/.collectives/%s%s", outermost_folder(request), is_local ? "of-" : "all",
               is_local ? node_name().text : "");
    return made;
}

static phrase note_name(int rank, int card) {
    return phrase_of("%d.%d", rank, card);
}

static path file_of(const group *group, const char *name) {
    path file = {""};
    APPEND(file.text, "%s/%s", group->folder.text, name);
    return file;
}

void group_clear(const group *group) {
    if (!*group->folder.text)
        return;
    unlink(file_of(group, note_name(group->rank, group->card).text).text);
    unlink(file_of(group, TERMS_FILE).text);
}

static bool leave_note(const group *group, json_t *note) {
    json_object_update_new(note, json_pack("{s:o,s:i,s:s}", "launch", text_to_json(group->launch.text), "cards",
                                           group->cards, "name", note_name(group->rank, group->card).text));
    return make_folders(group->folder.text, &NO_ERROR) == ASSAY_OK &&
           write_json(group->folder.text, text_at(note, "name"), note, &NO_ERROR) == ASSAY_OK;
}

void group_withdraw(const group *group) {
    json_t *note = json_pack("{s:b}", "is_out", true);
    if (*group->folder.text)
        leave_note(group, note);
    json_decref(note);
}

// NULL if the file is not there by the deadline.
static json_t *await_file(const group *group, const char *name, double deadline) {
    for (;;) {
        json_t *found = json_load_file(file_of(group, name).text, 0, NULL);
        if (text_is(found, "launch", group->launch.text) && found)
            return found;
        json_decref(found);
        if (seconds_now() > deadline ||
            (strcmp(name, TERMS_FILE) != 0 && access(file_of(group, TERMS_FILE).text, F_OK) == 0))
            return NULL;
        usleep(NAP_MICROSECONDS);
    }
}

// The notes of those that take part, or NULL if one comes before this card.
static json_t *gather_as_first(const group *group, double deadline) {
    json_t *members = json_array();
    for (int rank = 0; rank < group->ranks && members; rank++)
        for (int card = 0, cards = rank == group->rank ? group->cards : 1; card < cards && members; card++) {
            json_t *note = await_file(group, note_name(rank, card).text, deadline);
            bool takes_part = note && !flag_at(note, "is_out");
            cards = (int)larger(cards, count_at(note, "cards"));
            if (takes_part && !json_array_size(members) && (rank != group->rank || card != group->card)) {
                json_decref(members);
                members = NULL;
            } else if (takes_part) {
                json_array_append(members, note);
            }
            json_decref(note);
        }
    return members;
}

// Past their deadlines, two cards may each think that they are the first. Only one can make the link.
static void publish(const group *group, json_t *terms) {
    phrase name = phrase_of("%s." TERMS_FILE, note_name(group->rank, group->card).text);
    json_object_set_new(terms, "launch", text_to_json(group->launch.text));
    if (write_json(group->folder.text, name.text, terms, &NO_ERROR) != ASSAY_OK)
        return;
    if (link(file_of(group, name.text).text, file_of(group, TERMS_FILE).text) == 0 || errno == EEXIST)
        unlink(file_of(group, name.text).text);
    else // a file system with no links
        rename(file_of(group, name.text).text, file_of(group, TERMS_FILE).text);
}

json_t *group_settle(const group *group, json_t *note, json_t *terms, double patience) {
    double start = seconds_now();
    if (!*group->folder.text) {
        json_object_update_new(terms, json_pack("{s:[O],s:i}", "members", note, "own", 0));
        return json_incref(terms);
    }
    if (!leave_note(group, note))
        return NULL;
    json_t *members = gather_as_first(group, start + patience);
    if (members) {
        json_object_set_new(terms, "members", members);
        publish(group, terms);
    }
    // The first may have come late, and then waited as long itself.
    json_t *settled = await_file(group, TERMS_FILE, start + 3 * patience);
    EACH_ITEM(member, json_object_get(settled, "members")) {
        if (!text_is(member, "name", text_at(note, "name")))
            continue;
        json_object_set_new(settled, "own", json_integer((json_int_t)member_index));
        return settled;
    }
    json_decref(settled);
    return NULL;
}

// The stage `collectives`: one communicator of the node's cards, and then one of all the launch's cards.
#include "qualify/collective.h"

#include "run/place.h"

static const int64_t LARGEST_BUFFER = 256 << 20, GRAIN_BYTES = 8 * (int64_t)ASSAY_PROBE_GRAIN;

static json_t *id_to_json(const nccl_id *id) {
    json_t *bytes = json_array();
    for (size_t i = 0; i < sizeof id->bytes; i++)
        json_array_append_new(bytes, json_integer(id->bytes[i]));
    return bytes;
}

static nccl_id id_from_json(const json_t *bytes) {
    nccl_id id;
    for (size_t i = 0; i < sizeof id.bytes; i++)
        id.bytes[i] = (unsigned char)json_integer_value(json_array_get(bytes, i));
    return id;
}

static void report_untested(reach reach, const char *why) {
    REPORT(.name = reach == WITHIN_NODE ? "within the node" : "across nodes", .value = NAN, .grade = GRADE_UNKNOWN,
           .note = why);
}

// Returns the number of nodes.
static size_t take_terms(communicator *group, const json_t *terms) {
    json_t *nodes = json_object();
    int64_t bytes = LARGEST_BUFFER;
    group->members = json_object_get(terms, "members");
    EACH_ITEM(member, group->members) {
        json_object_set_new(nodes, text_at(member, "node"), json_true());
        bytes = smaller(bytes, count_at(member, "bytes"));
    }
    size_t node_count = json_object_size(nodes);
    json_decref(nodes);
    group->own = (int)count_at(terms, "own");
    group->count = (int)json_array_size(group->members);
    group->seed = (uint64_t)count_at(terms, "seed");
    group->part_bytes = bytes / group->count / GRAIN_BYTES * GRAIN_BYTES;
    group->name = cards_phrase(group->count);
    if (node_count > 1)
        APPEND(group->name.text, " on %zu nodes", node_count);
    group->against = node_count > 1 ? AGAINST_FABRIC : group->count > 1 ? AGAINST_NODE : NULL;
    return node_count;
}

static assay_status run_group(communicator *group, const json_t *terms, assay_error *error) {
    const nccl *nccl = group->nccl;
    session *session = group->stage->session;
    // Any member may be the cause of a hang in all of them.
    stage_send(json_pack("{s:s?}", "against", group->against));
    session_signal(session, 0, phrase_of("setting up %s for %s", nccl->name.text, group->name.text).text,
                   SETUP_TIMEOUTS);
    TRY(nccl_status(
        nccl,
        nccl->comm_init_rank(&group->handle, group->count, id_from_json(json_object_get(terms, "id")), group->own),
        "the set-up", error));
    TRY(run_collectives(group, error));
    session_signal(session, 0, phrase_of("closing %s", nccl->name.text).text, SETUP_TIMEOUTS);
    return nccl_status(nccl, nccl->comm_destroy(group->handle), "the closing", error);
}

static assay_status join_group(communicator *group, reach reach, int64_t bytes, assay_error *error) {
    const stage_context *stage = group->stage;
    const device *device = stage->device;
    nccl_id id;
    session_signal(stage->session, 0, phrase_of("starting %s", group->nccl->name.text).text, SETUP_TIMEOUTS);
    TRY(nccl_status(group->nccl, group->nccl->get_unique_id(&id), "the start", error));
    json_t *note = json_pack("{s:o,s:o,s:I}", "node", text_to_json(node_name().text), "device",
                             text_to_json(phrase_of("%s:%d", device->driver->kind, device->facts.index).text), "bytes",
                             (json_int_t)bytes);
    json_t *offer = json_pack("{s:o,s:I}", "id", id_to_json(&id), "seed", (json_int_t)stage->options.seed);
    session_rest(stage->session);
    json_t *terms =
        group_settle(&stage->options.groups[reach], note, offer, SETUP_TIMEOUTS * stage->session->settings->timeout);
    size_t nodes = terms ? take_terms(group, terms) : 0;
    assay_status status = ASSAY_OK;
    if (!terms)
        report_untested(reach, "the card did not meet the others in time");
    else if (reach == ACROSS_NODES && nodes == 1)
        report_untested(reach, "no other node took part");
    else if (!group->part_bytes)
        report_untested(reach, "a card has too little free memory for so many others");
    else
        status = run_group(group, terms, error);
    json_decref(note);
    json_decref(offer);
    json_decref(terms);
    return status;
}

assay_status test_collectives(stage_context *stage, assay_error *error) {
    nccl nccl;
    session_signal(stage->session, 0, "loading the library of collectives", SETUP_TIMEOUTS);
    assay_status status = nccl_load(&nccl, stage->device, error);
    if (status == ASSAY_BAD_INPUT) {
        REPORT(.name = "library", .value = NAN, .grade = GRADE_UNKNOWN, .note = error->detail,
               .action = "set ASSAY_NCCL to the library's path");
        return ASSAY_OK;
    }
    TRY(status);
    if (!stage->probes.compare)
        return assay_fail(error, ASSAY_UNSUPPORTED, "the device's probes have no `compare`");
    REPORT(.name = "library", .text = nccl.name.text);
    stage_bind_near_card(stage);
    communicator group = {.stage = stage, .nccl = &nccl};
    int64_t bytes = stage_room(stage, LARGEST_BUFFER, 6);
    TRY(stage_allocate(stage, bytes, (void *)&group.sent, error));
    TRY(stage_allocate(stage, bytes, (void *)&group.received, error));
    TRY(stage_allocate(stage, bytes, (void *)&group.expected, error));
    status = join_group(&group, WITHIN_NODE, bytes, error);
    // A node that spoils its own data would spoil every other's.
    if (status == ASSAY_OK && *stage->options.groups[ACROSS_NODES].folder.text && !group.has_gone_wrong)
        status = join_group(&group, ACROSS_NODES, bytes, error);
    if (status != ASSAY_SYSTEM_ERROR)
        return status;
    // The library's errors are most often of its own set-up: a network that it cannot find, or a driver that is too
    // old.
    if (stage->options.neighbours == 1 && !*stage->options.groups[ACROSS_NODES].folder.text)
        return ASSAY_UNSUPPORTED;
    REPORT(.name = "the library's calls", .value = NAN, .grade = GRADE_UNKNOWN, .note = error->detail,
           .against = group.against, .action = "run the stage again with NCCL_DEBUG=WARN, which tells the cause");
    return ASSAY_OK;
}

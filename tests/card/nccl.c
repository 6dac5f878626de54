// A double of NCCL for the simulated cards, which ASSAY_NCCL names. Its ranks are processes that share a file. Its
// faults:
//   garbles        a word that the card sends to another loses a bit
//   bad-sum        one sum of the card's all-reduce is an ulp off
//   bad-adapter    a word that the card sends to another node loses a bit
//   slow-bus=N     collectives take 1 + N times as long, and slow-fabric=N makes those do so that cross nodes
//   sits-out       the card never ends an all-gather
//   no-network     the set-up fails
#include "card.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SUCCESS, SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, BYTE = 1, F32 = 7 };
enum { MOST_RANKS = 16, MOST_BYTES = 1 << 20, BAD_BYTE = 4000 };
static const double BUS_BYTES_PER_SECOND = 3e11, FABRIC_BYTES_PER_SECOND = 4e10;

typedef struct unique_id {
    char path[128];
} unique_id;

typedef struct bus {
    atomic_int arrivals;
    struct {
        int node;
        bool garbles, has_bad_adapter;
        char sent[MOST_BYTES];
    } ranks[MOST_RANKS];
} bus;

typedef struct communicator {
    bus *bus;
    int rank, ranks, meetings;
} communicator;

// The sends and receives of the open group.
static struct {
    communicator *communicator;
    const card_stream *stream;
    size_t bytes;
    char *destinations[MOST_RANKS];
} group;

static void meet(communicator *own) {
    own->bus->arrivals++;
    own->meetings++;
    while (own->bus->arrivals < own->meetings * own->ranks)
        usleep(200);
}

static char *offer(const communicator *own, const card_stream *stream) {
    own->bus->ranks[own->rank].garbles = fault("garbles", stream->card) > 0;
    own->bus->ranks[own->rank].has_bad_adapter = fault("bad-adapter", stream->card) > 0;
    return own->bus->ranks[own->rank].sent;
}

static void receive(const communicator *own, int from, size_t offset, char *to, size_t bytes) {
    memcpy(to, own->bus->ranks[from].sent + offset, bytes);
    bool crosses = own->bus->ranks[from].node != own->bus->ranks[own->rank].node;
    if (bytes > BAD_BYTE && from != own->rank &&
        (crosses ? own->bus->ranks[from].has_bad_adapter : own->bus->ranks[from].garbles))
        to[BAD_BYTE + 2] ^= 2;
}

// It ends when all ranks have read what they need.
static int finish(communicator *own, const card_stream *stream, double bytes_on_the_bus) {
    bool crosses = false;
    for (int rank = 0; rank < own->ranks; rank++)
        crosses |= own->bus->ranks[rank].node != own->bus->ranks[0].node;
    double rate = crosses ? FABRIC_BYTES_PER_SECOND / (1 + fault("slow-fabric", stream->card))
                          : BUS_BYTES_PER_SECOND / (1 + fault("slow-bus", stream->card));
    stream->spend(bytes_on_the_bus * (own->ranks - 1) / own->ranks / rate);
    meet(own);
    return SUCCESS;
}

int ncclGetVersion(int *version) {
    *version = 22703;
    return SUCCESS;
}

const char *ncclGetErrorString(int result) {
    return result == SYSTEM_ERROR ? "a system call failed" : "an argument is invalid";
}

// The file is in the folder in which the ranks run.
int ncclGetUniqueId(unique_id *id) {
    static int made;
    *id = (unique_id){""};
    snprintf(id->path, sizeof id->path, ".bus-%d-%d", (int)getpid(), made++);
    return SUCCESS;
}

int ncclCommInitRank(communicator **made, int ranks, unique_id id, int rank) {
    if (ranks > MOST_RANKS || rank >= ranks)
        return INVALID_ARGUMENT;
    int file = fault("no-network", 0) ? -1 : open(id.path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bus *shared = ftruncate(file, sizeof(bus)) ? MAP_FAILED
                                               : mmap(NULL, sizeof(bus), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED || !(*made = malloc(sizeof **made)))
        return SYSTEM_ERROR;
    close(file);
    **made = (communicator){shared, rank, ranks, 0};
    shared->ranks[rank].node = setting("CARD_NODE", 0);
    meet(*made);
    unlink(id.path);
    return SUCCESS;
}

int ncclCommDestroy(communicator *own) {
    munmap(own->bus, sizeof(bus));
    free(own);
    return SUCCESS;
}

int ncclAllReduce(const float *from, float *to, size_t count, int dtype, int op, communicator *own,
                  const card_stream *stream) {
    static float terms[MOST_BYTES / sizeof(float)];
    if (dtype != F32 || op != 0 || count * sizeof *from > MOST_BYTES)
        return INVALID_ARGUMENT;
    memcpy(offer(own, stream), from, count * sizeof *from);
    meet(own);
    memset(to, 0, count * sizeof *to);
    for (int rank = 0; rank < own->ranks; rank++) {
        receive(own, rank, 0, (char *)terms, count * sizeof *terms);
        for (size_t i = 0; i < count; i++)
            to[i] += terms[i];
    }
    if (count * sizeof *to > BAD_BYTE && fault("bad-sum", stream->card))
        ((char *)to)[BAD_BYTE] ^= 1;
    return finish(own, stream, 2.0 * (double)(count * sizeof *to));
}

int ncclAllGather(const char *from, char *to, size_t bytes, int dtype, communicator *own, const card_stream *stream) {
    if (dtype != BYTE || bytes > MOST_BYTES)
        return INVALID_ARGUMENT;
    while (fault("sits-out", stream->card))
        pause();
    memcpy(offer(own, stream), from, bytes);
    meet(own);
    for (int rank = 0; rank < own->ranks; rank++)
        receive(own, rank, 0, to + (size_t)rank * bytes, bytes);
    return finish(own, stream, (double)bytes * own->ranks);
}

int ncclGroupStart(void) {
    memset(&group, 0, sizeof group);
    return SUCCESS;
}

int ncclSend(const char *from, size_t bytes, int dtype, int peer, communicator *own, const card_stream *stream) {
    if (dtype != BYTE || bytes * (size_t)own->ranks > MOST_BYTES)
        return INVALID_ARGUMENT;
    memcpy(offer(own, stream) + (size_t)peer * bytes, from, bytes);
    return SUCCESS;
}

int ncclRecv(char *to, size_t bytes, int dtype, int peer, communicator *own, const card_stream *stream) {
    group.communicator = own;
    group.stream = stream;
    group.bytes = bytes;
    group.destinations[peer] = to;
    return dtype == BYTE ? SUCCESS : INVALID_ARGUMENT;
}

int ncclGroupEnd(void) {
    communicator *own = group.communicator;
    meet(own);
    for (int rank = 0; rank < own->ranks; rank++)
        if (group.destinations[rank])
            receive(own, rank, (size_t)own->rank * group.bytes, group.destinations[rank], group.bytes);
    return finish(own, group.stream, (double)group.bytes * own->ranks);
}

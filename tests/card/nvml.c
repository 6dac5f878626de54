// A double of NVML for the simulated cards. It has no function that sets anything, or that takes an index. Its faults:
//   uncorrected=N, corrected=N, remapped=N   the count rises by N with each reading, from a history of 3
//   once          the counts rise only at the second reading
//   fades         ECC counts are refused after the first reading
//   xid=N         one such event
//   throttled=N   these bits of the reasons for a low clock
//   lanes=N       the link's width
//   replays=N     the count rises by N with each reading
//   old-replays=N, lifetime=N   earlier replays, and earlier uncorrected errors
//   recovery=N    the action that the driver asks for
//   sram, inforom the threshold is exceeded; the checksum is wrong
//   blips         `throttled` holds at the second reading alone
//   nvlinks-down=N  N of its 18 links are inactive, and nvlink-drops has one become so at the second reading
//   bridged       its links lead to another card, and not to switches
//   nvlink=N      the generation of NVLink, which is 4 otherwise and decides how its errors are read
//   nvlink-replays=N, nvlink-recoveries=N   the count of link 7 rises by N with each reading, from a history of 3
//   remap-pending, remap-failed, lost
//   denied        every question about the card is refused
//   no-uuid       it is found only by its address
//   mute          the library does not start
//   stalls        its third reading never returns
#include "card.h"

#include <strings.h>
#include <unistd.h>

enum { SUCCESS, INVALID_ARGUMENT = 2, NOT_SUPPORTED, NO_PERMISSION, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9, TIMEOUT };
enum { CORRUPTED_INFOROM = 14, LOST, VERSION_MISMATCH = 25 };
enum { NVLINKS = 18, BAD_NVLINK = 7, TYPE_UNSIGNED = 1, TYPE_LONG_LONG = 3 };

typedef struct card {
    int index, readings, waits;
} card;

typedef struct field_value {
    unsigned field, scope;
    long long timestamp, latency;
    int type, status;
    unsigned long long value;
} field_value;

typedef struct event_data {
    card *card;
    unsigned long long type, data;
    unsigned instances[2];
} event_data;

static card cards[64];
static card *watched;

static int status_of(const card *card) {
    return fault("denied", card->index)                       ? NO_PERMISSION
           : fault("lost", card->index) && card->readings > 1 ? LOST
                                                              : SUCCESS;
}

static int give(const card *card, unsigned *place, double value) {
    if (status_of(card) == SUCCESS)
        *place = (unsigned)value;
    return status_of(card);
}

static double count_of(const card *card, const char *name) {
    return 3 + fault(name, card->index) * (fault("once", card->index) ? card->readings > 1 : card->readings);
}

static int find(void (*write_name)(int, char *), const char *name, card **found) {
    for (int index = 0; index < card_count(); index++) {
        char own[NAME_BYTES];
        write_name(index, own);
        *found = &cards[index];
        cards[index].index = index;
        if (strcasecmp(own, name) == 0)
            return SUCCESS;
    }
    return NOT_FOUND;
}

int nvmlInit_v2(void) {
    return fault("mute", 0) ? DRIVER_NOT_LOADED : SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = (unsigned)card_count();
    return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, card **found) {
    return fault("no-uuid", 0) ? NOT_FOUND : find(write_uuid, uuid, found);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, card **found) {
    return find(write_pci_address, address, found);
}

int nvmlSystemGetDriverVersion(char *text, unsigned capacity) {
    snprintf(text, capacity, "580.12.01");
    return SUCCESS;
}

int nvmlDeviceGetSerial(card *card, char *text, unsigned capacity) {
    snprintf(text, capacity, "S-%d", 1000 + card->index);
    return status_of(card);
}

int nvmlDeviceGetVbiosVersion(card *card, char *text, unsigned capacity) {
    snprintf(text, capacity, "96.00.74.00.01");
    return status_of(card);
}

int nvmlDeviceGetEccMode(card *card, unsigned *now, unsigned *pending) {
    give(card, pending, 0);
    return give(card, now, 1);
}

int nvmlDeviceGetEnforcedPowerLimit(card *card, unsigned *milliwatts) {
    return give(card, milliwatts, 700000);
}

int nvmlDeviceGetMaxPcieLinkWidth(card *card, unsigned *lanes) {
    return give(card, lanes, 16);
}

int nvmlDeviceGetCurrPcieLinkWidth(card *card, unsigned *lanes) {
    return give(card, lanes, fault("lanes", card->index) ? fault("lanes", card->index) : 16);
}

// An idle link is in its first generation.
int nvmlDeviceGetCurrPcieLinkGeneration(card *card, unsigned *generation) {
    return give(card, generation, card->readings == 2 ? 5 : 1);
}

// A reading starts with this.
int nvmlDeviceGetTemperature(card *card, int sensor, unsigned *degrees) {
    card->readings++;
    while (card->readings == 3 && fault("stalls", card->index))
        pause();
    return sensor ? INVALID_ARGUMENT : give(card, degrees, card->readings == 1 ? 35 : 60 + card->index);
}

int nvmlDeviceGetNvLinkState(card *card, unsigned link, unsigned *is_active) {
    double down = fault("nvlinks-down", card->index) + (fault("nvlink-drops", card->index) && card->readings > 1);
    return link >= NVLINKS && !status_of(card) ? INVALID_ARGUMENT : give(card, is_active, link < NVLINKS - down);
}

int nvmlDeviceGetNvLinkRemoteDeviceType(card *card, unsigned link, unsigned *type) {
    return link >= NVLINKS ? INVALID_ARGUMENT : give(card, type, fault("bridged", card->index) ? 0 : 2);
}

static int count_link_errors(const card *card, int generation, unsigned link, const char *name,
                             unsigned long long *count) {
    double own = fault("nvlink", card->index);
    *count = link == BAD_NVLINK && name ? (unsigned long long)count_of(card, name) : 0;
    return generation != (own ? own : 4) ? NOT_SUPPORTED : status_of(card);
}

int nvmlDeviceGetNvLinkErrorCounter(card *card, unsigned link, int counter, unsigned long long *count) {
    return count_link_errors(card, 3, link,
                             counter == 1   ? "nvlink-recoveries"
                             : counter == 3 ? "nvlink-replays"
                                            : NULL,
                             count);
}

static int read_field(const card *card, field_value *field) {
    field->type = field->field == 82 || field->field == 230 ? TYPE_UNSIGNED : TYPE_LONG_LONG;
    switch (field->field) {
    case 82:
        field->value = 70;
        return status_of(card);
    case 230:
        field->value = (unsigned long long)fault("recovery", card->index);
        return status_of(card);
    case 161:
        return count_link_errors(card, 4, field->scope, NULL, &field->value);
    case 162:
    case 215:
        return count_link_errors(card, field->field == 162 ? 4 : 5, field->scope, "nvlink-recoveries", &field->value);
    case 163:
    case 208:
        return count_link_errors(card, field->field == 163 ? 4 : 5, field->scope, "nvlink-replays", &field->value);
    default:
        return INVALID_ARGUMENT;
    }
}

int nvmlDeviceGetFieldValues(card *card, int count, field_value *values) {
    for (int i = 0; i < count; i++)
        values[i].status = read_field(card, &values[i]);
    return SUCCESS;
}

int nvmlDeviceGetPowerUsage(card *card, unsigned *milliwatts) {
    return give(card, milliwatts, card->readings == 1 ? 70000 : 650500);
}

int nvmlDeviceGetClockInfo(card *card, int clock, unsigned *megahertz) {
    return give(card, megahertz, clock == 1 ? 1980 : clock == 2 ? 2619 : 0);
}

int nvmlDeviceGetPcieReplayCounter(card *card, unsigned *count) {
    return give(card, count, fault("old-replays", card->index) + fault("replays", card->index) * card->readings);
}

int nvmlDeviceGetCurrentClocksEventReasons(card *card, unsigned long long *reasons) {
    *reasons = (unsigned long long)fault("throttled", card->index);
    if (fault("blips", card->index) && card->readings != 2)
        *reasons = 0;
    return status_of(card);
}

int nvmlDeviceGetTotalEccErrors(card *card, int uncorrected, int lifetime, unsigned long long *count) {
    *count = (unsigned long long)count_of(card, uncorrected ? "uncorrected" : "corrected");
    if (lifetime && uncorrected)
        *count += (unsigned long long)fault("lifetime", card->index);
    return fault("fades", card->index) && card->readings > 1 ? NO_PERMISSION : status_of(card);
}

// Version 1 of the record has 104 bytes, and its flag is in the last eight.
int nvmlDeviceGetSramEccErrorStatus(card *card, unsigned status[26]) {
    return status[0] == (104 | 1 << 24) ? give(card, &status[24], fault("sram", card->index)) : VERSION_MISMATCH;
}

int nvmlDeviceValidateInforom(card *card) {
    return fault("inforom", card->index) ? CORRUPTED_INFOROM : status_of(card);
}

int nvmlDeviceGetRemappedRows(card *card, unsigned *corrected, unsigned *uncorrected, unsigned *pending,
                              unsigned *failed) {
    give(card, corrected, 0);
    give(card, uncorrected, count_of(card, "remapped"));
    give(card, pending, fault("remap-pending", card->index));
    return give(card, failed, fault("remap-failed", card->index));
}

int nvmlEventSetCreate(void **set) {
    *set = (void *)&watched;
    return SUCCESS;
}

int nvmlDeviceRegisterEvents(card *card, unsigned long long types, struct card **set) {
    *set = types & 8 ? card : NULL;
    return status_of(card);
}

int nvmlEventSetWait_v2(card **set, event_data *event, unsigned milliseconds) {
    (void)milliseconds;
    card *card = *set;
    if (!card || card->readings < 2 || !fault("xid", card->index) || card->waits++)
        return TIMEOUT;
    *event = (event_data){card, 8, (unsigned long long)fault("xid", card->index), {0}};
    return SUCCESS;
}

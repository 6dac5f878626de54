// What HIP does not tell of AMD's cards, or tells in a way that misleads. docs/amd.md names the sources.
#ifndef KERNELS_HIP_DEVICE_AMD_H
#define KERNELS_HIP_DEVICE_AMD_H

#include "hip/portable.h"

struct amd_architecture {
    const char *name;
    int transfers_per_clock;  // of the memory's clock as HIP gives it; 0 if that depends on the machine
    int infinity_cache_mib;   // the most that any of its cards has
    int die_processors, dies; // of a card that can be partitioned
};

inline amd_architecture architecture_of(const hipDeviceProp_t &card) {
    // HBM3 makes 4 transfers a clock and GDDR6 16, where older HBM makes 2.
    static const amd_architecture known[] = {
        {"gfx940", 4, 256, 38, 6}, {"gfx941", 4, 256, 38, 8}, {"gfx942", 4, 256, 38, 8}, {"gfx950", 4, 256, 32, 8},
        {"gfx1030", 16, 128},      {"gfx1031", 16, 96},       {"gfx1032", 16, 32},       {"gfx1100", 16, 96},
        {"gfx1101", 16, 64},       {"gfx1102", 16, 32},       {"gfx1151", 0, 32},        {"gfx1200", 16, 32},
        {"gfx1201", 16, 64}};
    size_t length = strcspn(card.gcnArchName, ":");
    for (amd_architecture found : known) {
        if (strlen(found.name) != length || strncmp(found.name, card.gcnArchName, length) != 0)
            continue;
        // An MI300A has CPU cores in the place of two of its dies.
        if (found.dies && (card.integrated || strstr(card.name, "MI300A") || card.multiProcessorCount == 6 * 38))
            found.dies = 6;
        return found;
    }
    return {"", 2};
}

inline int transfers_per_clock(const hipDeviceProp_t &card) {
    return architecture_of(card).transfers_per_clock;
}

// A partition reports the whole card's bus, but has only some of its dies. 0 for a card whose dies are not known.
inline double share_of_card(const hipDeviceProp_t &card) {
    amd_architecture architecture = architecture_of(card);
    if (!architecture.dies)
        return 1;
    int whole = architecture.dies * architecture.die_processors, own = card.multiProcessorCount;
    return own > 0 && own % architecture.die_processors == 0 && whole % own == 0 ? 1.0 * own / whole : 0;
}

// The driver gives a partition's number as the function of its PCI address. Older runtimes print 0 for all of them, and
// then their order tells them apart.
inline int partition_number(int index, const char *pci_address) {
    const char *dot = strrchr(pci_address, '.');
    int number = dot ? atoi(dot + 1) : 0;
    for (int earlier = 0; earlier < index; earlier++) {
        char address[32];
        number += hipDeviceGetPCIBusId(address, sizeof address, earlier) == hipSuccess && !strcmp(address, pci_address);
    }
    return number;
}

// Completes the facts, which already hold the PCI address.
inline void describe_card(int index, const hipDeviceProp_t &card, assay_device_facts *facts) {
    snprintf(facts->architecture, sizeof facts->architecture, "%.*s", static_cast<int>(strcspn(card.gcnArchName, ":")),
             card.gcnArchName);
    // l2CacheSize is that of one die, and leaves out the Infinity Cache behind it.
    int64_t infinity_cache = int64_t{architecture_of(card).infinity_cache_mib} << 20;
    facts->cache_bytes = infinity_cache ? infinity_cache : card.l2CacheSize;

    char *dot = strrchr(facts->pci_address, '.');
    int partition = dot ? partition_number(index, facts->pci_address) : 0;
    if (partition)
        snprintf(dot, facts->pci_address + sizeof facts->pci_address - dot, ".%d", partition);

    // A card that has no UUID gives XX. Under older drivers, all the partitions of a card give the same one.
    hipUUID uuid;
    if (hipDeviceGetUuid(&uuid, index) != hipSuccess || strncmp(uuid.bytes, "XX", sizeof uuid.bytes) == 0)
        return;
    int length = snprintf(facts->uuid, sizeof facts->uuid, "GPU-%.16s", uuid.bytes);
    if (partition)
        snprintf(facts->uuid + length, sizeof facts->uuid - length, "-part%d", partition);
}

template <size_t capacity> void describe_version(int version, char (&text)[capacity]) {
    snprintf(text, capacity, "HIP %d.%d", version / 10000000, version / 100000 % 100);
}

// The rate of clock_ticks(), which is 25 MHz on some cards and 100 MHz on others. If the runtime is too old to say, the
// higher one is assumed, so that no wait ends early.
inline double clock_hertz(int index) {
    // HIP 5.2 has no name for it.
    constexpr auto WALL_CLOCK_RATE = static_cast<hipDeviceAttribute_t>(hipDeviceAttributeFineGrainSupport + 1);
#if HIP_VERSION_MAJOR >= 6
    static_assert(WALL_CLOCK_RATE == hipDeviceAttributeWallClockRate);
#endif
    int kilohertz = 0;
    bool is_known = hipDeviceGetAttribute(&kilohertz, WALL_CLOCK_RATE, index) == hipSuccess && kilohertz > 0;
    (void)hipGetLastError();
    return is_known ? 1e3 * kilohertz : 1e8;
}

#endif

// Keeps a process near its card.
#include "device/numa.h"

#include "core/text.h"
#include <ctype.h>
#include <hwloc.h>

int numa_node_of(const char *root, const char *pci_address) {
    // A partition of an AMD card has a function of its own, which the system does not list.
    phrase slot = phrase_of("%.*s", (int)strcspn(pci_address, "."), pci_address);
    for (char *letter = slot.text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    FILE *file = fopen(phrase_of("%s/sys/bus/pci/devices/%s.0/numa_node", root, slot.text).text, "re");
    if (!file)
        return -1;
    char text[16] = "";
    int64_t node = -1;
    bool is_read = fgets(text, sizeof text, file) && read_integer(trim(text), &node);
    fclose(file);
    return is_read ? (int)node : -1;
}

static bool bind_to(hwloc_topology_t topology, hwloc_obj_t node) {
    // Without HWLOC_MEMBIND_STRICT, a node that is full is no error.
    bool has_memory = hwloc_set_membind(topology, node->nodeset, HWLOC_MEMBIND_BIND, HWLOC_MEMBIND_BYNODESET) == 0;
    hwloc_bitmap_t cores = hwloc_bitmap_alloc();
    bool has_cores = cores && hwloc_get_cpubind(topology, cores, HWLOC_CPUBIND_THREAD) == 0 &&
                     hwloc_bitmap_and(cores, cores, node->cpuset) == 0 &&
                     hwloc_set_cpubind(topology, cores, HWLOC_CPUBIND_PROCESS) == 0;
    hwloc_bitmap_free(cores);
    return has_memory || has_cores;
}

bool numa_bind(int node) {
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return false;
    hwloc_obj_t found =
        hwloc_topology_load(topology) == 0 ? hwloc_get_numanode_obj_by_os_index(topology, (unsigned)node) : NULL;
    bool is_bound = found && bind_to(topology, found);
    hwloc_topology_destroy(topology);
    return is_bound;
}

// Keeps a process near its card.
#ifndef DEVICE_NUMA_H
#define DEVICE_NUMA_H

#include <stdbool.h>

// The NUMA node of a PCI address, or -1 if the system does not say. `root` is put before /sys, and is empty but for
// tests.
int numa_node_of(const char *root, const char *pci_address);
// Has this thread's new memory come from the node, and moves the process to those of its cores that it may use. False
// if it can do neither.
bool numa_bind(int node);

#endif

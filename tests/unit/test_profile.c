// The machine's profile from files that stand for /proc, /sys and /dev, and sizes as users type them.
#include "core/text.h"
#include "cpu/control_groups.h"
#include "device/numa.h"
#include "device/profile.h"
#include <criterion/criterion.h>
#include <ftw.h>
#include <sched.h>
#include <sys/stat.h>

#define GIB (INT64_C(1) << 30)

static char root[] = "/tmp/assay-profile-XXXXXX";

static void make_root(void) {
    cr_assert(mkdtemp(root));
    unsetenv("OMP_NUM_THREADS");
}

static int remove_one(const char *file, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(file);
}

static void remove_root(void) {
    nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

TestSuite(profile, .init = make_root, .fini = remove_root);

static void put(const char *name, const char *text) {
    phrase full = phrase_of("%s%s", root, name);
    for (char *slash = full.text + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(full.text, 0700);
    }
    FILE *file = fopen(full.text, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static group_limits limits;

static int64_t available_bytes(void *bytes) {
    return smaller(*(int64_t *)bytes, limits.available_bytes);
}

static assay_profile profile_of(int cores, int64_t bytes) {
    limits = control_group_limits(root);
    device host = {.driver = &(assay_device){.available_bytes = available_bytes},
                   .context = &bytes,
                   .facts = {.memory_bytes = bytes, .allowed_memory_bytes = limits.memory_bytes}};
    assay_profile profile = profile_in_brief(&host);
    // The host's own cores are not the test's to choose.
    profile.logical_cores = (int)smaller(cores, limits.processors);
    profile_classify(root, &profile);
    profile_recommend(&profile);
    return profile;
}

Test(profile, a_tier_needs_both_its_cores_and_its_memory) {
    cr_assert_str_eq(profile_of(32, 64 * GIB).tier, "high");
    cr_assert_str_eq(profile_of(31, 64 * GIB).tier, "medium");
    cr_assert_str_eq(profile_of(32, 64 * GIB - 1).tier, "medium");
    cr_assert_str_eq(profile_of(8, 16 * GIB).tier, "medium");
    cr_assert_str_eq(profile_of(7, 16 * GIB).tier, "low");
    cr_assert_str_eq(profile_of(8, 16 * GIB - 1).tier, "low");
}

Test(profile, the_kind_follows_gpus_then_the_cloud_then_the_size) {
    cr_assert_str_eq(profile_of(4, 4 * GIB).kind, "edge");
    cr_assert_str_eq(profile_of(8, 32 * GIB).kind, "consumer");
    cr_assert_str_eq(profile_of(16, 32 * GIB).kind, "server");
    put("/sys/class/dmi/id/sys_vendor", "Amazon EC2\n");
    put("/dev/nvidiactl", "");
    put("/sys/class/kfd/kfd/topology/nodes/0/gpu_id", "0\n");
    cr_assert_str_eq(profile_of(16, 32 * GIB).kind, "cloud");
    put("/dev/nvidia3", "");
    put("/sys/class/kfd/kfd/topology/nodes/1/gpu_id", "4711\n");
    cr_assert_str_eq(profile_of(16, 32 * GIB).kind, "gpu-accelerated");
    cr_assert_eq(profile_of(16, 32 * GIB).gpus, 2);
}

Test(profile, storage_is_fast_with_a_solid_state_disk) {
    put("/sys/block/sda/queue/rotational", "1\n");
    put("/sys/block/loop0/queue/rotational", "0\n");
    put("/sys/block/mmcblk0/queue/rotational", "0\n");
    cr_assert(!profile_of(2, GIB).fast_storage);
    put("/sys/block/sdb/queue/rotational", "0\n");
    cr_assert(profile_of(2, GIB).fast_storage);
}

Test(profile, the_tightest_control_group_above_the_process_holds) {
    put("/proc/self/cgroup", "0::/jobs/mine\n");
    put("/sys/fs/cgroup/jobs/mine/memory.max", "max\n");
    put("/sys/fs/cgroup/jobs/memory.max", "536870912\n");
    put("/sys/fs/cgroup/jobs/mine/cpu.max", "250000 100000\n");
    put("/sys/fs/cgroup/cpu.max", "max 100000\n");
    assay_profile found = profile_of(64, 128 * GIB);
    cr_assert(found.logical_cores == 3 && found.memory_bytes == GIB / 2);
    cr_assert(found.threads == 3 && found.workers == 2);
    cr_assert_str_eq(found.tier, "low");
}

Test(profile, a_limit_on_processors_holds_for_physical_cores_too) {
    int64_t bytes = GIB;
    limits = control_group_limits(root);
    device host = {.driver = &(assay_device){.available_bytes = available_bytes},
                   .context = &bytes,
                   .facts = {.processors = 32, .allowed_processors = 1}};
    cr_assert(profile_in_brief(&host).logical_cores == 1 && profile_in_brief(&host).physical_cores == 1);
}

Test(profile, what_a_group_can_reclaim_is_available) {
    put("/proc/self/cgroup", "0::/job\n");
    put("/sys/fs/cgroup/job/memory.max", "1000\n");
    put("/sys/fs/cgroup/job/memory.current", "700\n");
    put("/sys/fs/cgroup/job/memory.stat", "anon 500\ninactive_file 200\n");
    cr_assert_eq(control_group_limits(root).available_bytes, 500);
}

Test(profile, so_does_one_of_the_first_version) {
    put("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n3:memory:/job\n");
    put("/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "800000\n");
    put("/sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
    put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    put("/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "17179869184\n");
    put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assay_profile found = profile_of(64, 128 * GIB);
    cr_assert(found.logical_cores == 8 && found.memory_bytes == 16 * GIB && found.workers == 8);
}

Test(sizes, have_binary_and_decimal_units) {
    const char *const texts[] = {"4096", "256KiB", "1.5 gb", "2M", "7B"}, *const bad[] = {"",     "MiB", "-1",
                                                                                          "1PiB", "nan", "1e30"};
    const int64_t sizes[] = {4096, 256 << 10, 1500000000, 2 << 20, 7};
    assay_error error = NO_ERROR;
    int64_t bytes = 0;
    for (int i = 0; i < ASSAY_COUNT(texts); i++)
        cr_assert(read_size(texts[i], &bytes, &error) == ASSAY_OK && bytes == sizes[i], "%s", texts[i]);
    for (int i = 0; i < ASSAY_COUNT(bad); i++)
        cr_assert_eq(read_size(bad[i], &bytes, &error), ASSAY_BAD_INPUT, "%s", bad[i]);
}

Test(profile, a_gpu_shows_on_the_bus_with_no_driver) {
    // A board's own graphics, and the audio function of an NVIDIA card.
    put("/sys/bus/pci/devices/1/modalias", "pci:v00001A03d00002000sv00001A03sd00002000bc03sc00i00\n");
    put("/sys/bus/pci/devices/2/modalias", "pci:v000010DEd000022BAsv000010DEsd000016F3bc04sc03i00\n");
    cr_assert_not(gpu_is_on_the_bus(root));
    // An H100, an L40, an MI300X and an MI210.
    const char *const cards[] = {"v000010DEd00002330bc03sc02", "v000010DEd000026B5bc03sc00",
                                 "v00001002d000074A1bc12sc00", "v00001002d0000740Fbc03sc80"};
    for (int i = 0; i < ASSAY_COUNT(cards); i++) {
        put("/sys/bus/pci/devices/3/modalias", phrase_of("pci:%si00\n", cards[i]).text);
        cr_assert(gpu_is_on_the_bus(root));
    }
}

Test(profile, a_card_s_numa_node_is_that_of_its_slot) {
    put("/sys/bus/pci/devices/0000:1b:00.0/numa_node", "1\n");
    put("/sys/bus/pci/devices/0000:1c:00.0/numa_node", "-1\n");
    cr_assert_eq(numa_node_of(root, "0000:1B:00.0"), 1);
    cr_assert_eq(numa_node_of(root, "0000:1b:00.3"), 1, "a partition has its card's node");
    cr_assert_eq(numa_node_of(root, "0000:1C:00.0"), -1);
    cr_assert_eq(numa_node_of(root, ""), -1);
}

Test(profile, a_process_is_bound_to_a_numa_node_within_its_own_cores) {
    unsigned core = 0, node = 0;
    cpu_set_t one, after;
    cr_assert_eq(getcpu(&core, &node), 0);
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    cr_assert_not(numa_bind(4000));
    cr_assert(numa_bind((int)node));
    cr_assert_eq(sched_getaffinity(0, sizeof after, &after), 0);
    cr_assert(CPU_EQUAL(&one, &after));
}

#include "sensor/nvml_api.h"

#include "base/numbers.h"
#include "sensor/sysfs.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The unversioned name is missing from most installations, and is the stub in the others. */
#define LIBRARY "libnvidia-ml.so.1"

static const struct {
    const char *name;
    size_t offset;
} symbols[] = {
#define SYMBOL(member, symbol, ...) {#symbol, offsetof(struct nv_api, member)},
    SYMBOL(error_string, nvmlErrorString, nv_status) NV_FUNCTIONS(SYMBOL)
#undef SYMBOL
};

static const struct {
    nv_status status;
    const char *code, *cause, *fix;
} init_failures[] = {
    {NV_ERROR_DRIVER_NOT_LOADED, "unloaded",
     "NVIDIA's library is installed, but its kernel driver is not loaded",
     "Run `sudo modprobe nvidia` and look in dmesg if that fails; after a kernel upgrade, "
     "reinstall the driver. In a container, start it with `--gpus all`."},
    {NV_ERROR_LIB_RM_VERSION_MISMATCH, "mismatch",
     "NVIDIA's library and kernel driver are different versions",
     "Reboot, or reload the nvidia kernel module, to finish the driver's upgrade."},
    {NV_ERROR_NO_PERMISSION, "denied", "This user may not talk to the NVIDIA driver",
     "Get read and write access to /dev/nvidia*, usually by joining the `video` group."},
    {NV_ERROR_OPERATING_SYSTEM, "denied", "The operating system blocks access to the GPUs",
     "Ask for GPUs in the job or container (`--gres=gpu:N`, `--gpus all`)."},
    {NV_ERROR_FUNCTION_NOT_FOUND, "broken", "The library " LIBRARY " is not a usable NVML",
     "Reinstall the NVIDIA driver, and check LD_LIBRARY_PATH for another file of that name."},
    /* The last row also stands for every other status. */
    {NV_ERROR_UNKNOWN, "broken", "The NVIDIA driver failed to start",
     "See whether nvidia-smi works, and look in dmesg. A container can lose its GPUs when the "
     "host's systemd reloads: restart it."},
};

static bool pci_gpu_is_bound(const char *sysfs_root)
{
    DIR *devices = sysfs_directory("%s/bus/pci/devices", sysfs_root);
    if (!devices)
        return false;
    bool bound = false;
    for (struct dirent *entry; !bound && (entry = readdir(devices));) {
        char vendor[16], class[16];
        const char *slot = entry->d_name;
        bound =
            !sysfs_line(vendor, sizeof vendor, "%s/bus/pci/devices/%s/vendor", sysfs_root, slot) &&
            strcmp(vendor, "0x10de") == 0 &&
            !sysfs_line(class, sizeof class, "%s/bus/pci/devices/%s/class", sysfs_root, slot) &&
            strncmp(class, "0x03", 4) == 0 &&
            sysfs_exists("%s/bus/pci/drivers/nvidia/%s", sysfs_root, slot);
    }
    closedir(devices);
    return bound;
}

/* dlerror() in English, whatever the host program's locale: its words are the only clue. */
static const char *loader_error(void)
{
    locale_t before = uselocale(c_locale());
    const char *reason = dlerror();
    uselocale(before);
    return reason ? reason : "no reason given";
}

static void explain_missing(const char *reason, const char *sysfs_root, struct notices *notices)
{
    if (!strstr(reason, LIBRARY ": cannot open shared object file: No such") &&
        !strstr(reason, LIBRARY ": No such file"))
        notices_warn(notices, "nvml", "broken",
                     "Reinstall the NVIDIA driver, and check LD_LIBRARY_PATH for another " LIBRARY
                     ".",
                     "NVIDIA's library cannot be loaded: %s.", reason);
    else if (sysfs_exists("%s/../proc/driver/nvidia", sysfs_root) || pci_gpu_is_bound(sysfs_root))
        notices_warn(notices, "nvml", "library",
                     "Install the driver's utilities, or add the library's directory to "
                     "LD_LIBRARY_PATH. In a container, start it with `--gpus all` and keep "
                     "`utility` in NVIDIA_DRIVER_CAPABILITIES.",
                     "An NVIDIA driver is running, but its library " LIBRARY " was not found.");
    else
        notices_note(notices, "nvml", "absent",
                     "If this machine has an NVIDIA GPU, install its driver.",
                     "No NVIDIA driver is installed (" LIBRARY " was not found).");
}

/*
 * A call into the toolkit's stub runs a shell and prints a banner on stdout, which is the job's. So
 * the stub is recognised without a call, by the banner's text in its file.
 */
static bool is_stub(const char *path)
{
    /* The stub is under 100 KiB. The real library is ten times that, and is not worth reading. */
    enum { LARGEST_STUB = 512 * 1024 };
    static const char banner[] = "is a stub library";
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    off_t size = lseek(fd, 0, SEEK_END);
    void *bytes = size > 0 && size <= LARGEST_STUB
                      ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0)
                      : MAP_FAILED;
    close(fd);
    if (bytes == MAP_FAILED)
        return false;
    bool found = memmem(bytes, (size_t)size, banner, sizeof banner - 1) != NULL;
    munmap(bytes, (size_t)size);
    return found;
}

/* The driver is never unloaded: it starts threads, and the host program may be using it too. */
static void *load(const char *sysfs_root, struct notices *notices)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        explain_missing(loader_error(), sysfs_root, notices);
        return NULL;
    }
    Dl_info file;
    if (!dladdr(dlsym(library, "nvmlInit_v2"), &file) || !is_stub(file.dli_fname))
        return library;
    notices_warn(notices, "nvml", "stub",
                 "Take the stub's directory out of LD_LIBRARY_PATH, or put the driver's before it "
                 "(/usr/lib/wsl/lib under WSL).",
                 "%s is the CUDA toolkit's stub, not the driver's library.", file.dli_fname);
    dlclose(library);
    return NULL;
}

static void explain_init_failure(const struct nv_api *api, nv_status status,
                                 struct notices *notices)
{
    size_t row = 0;
    while (row + 1 < sizeof init_failures / sizeof init_failures[0] &&
           init_failures[row].status != status)
        row++;
    notices_warn(notices, "nvml", init_failures[row].code, init_failures[row].fix,
                 "%s (NVML error %u: %s).", init_failures[row].cause, status,
                 nv_describe(api, status));
}

bool nv_start(struct nv_api *api, const char *sysfs_root, struct notices *notices)
{
    void *library = load(sysfs_root, notices);
    if (!library)
        return false;
    for (size_t i = 0; i < sizeof symbols / sizeof symbols[0]; i++) {
        void *address = dlsym(library, symbols[i].name);
        memcpy((char *)api + symbols[i].offset, &address, sizeof address);
    }
    nv_status status = api->init ? api->init() : NV_ERROR_FUNCTION_NOT_FOUND;
    if (status != NV_SUCCESS)
        explain_init_failure(api, status, notices);
    return status == NV_SUCCESS;
}

void nv_stop(const struct nv_api *api)
{
    if (api->shutdown)
        api->shutdown();
}

const char *nv_describe(const struct nv_api *api, nv_status status)
{
    const char *words = api->error_string ? api->error_string(status) : NULL;
    return words ? words : "no description";
}

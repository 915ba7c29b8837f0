// A CUDA driver whose one card is the CPU. It builds each kernel's source with the host's compiler, and runs it.
// It also stands in for NVRTC, whose "PTX" is then that source. Variables that begin with MOCK_CUDA_ set it up.
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <regex>
#include <string>

#include "scheduler.h"

namespace {

const int OUT_OF_MEMORY = 2, INVALID_PTX = 218, NOT_SUPPORTED = 801;

size_t setting(const char* name) { return std::stoull(std::getenv(name)); }

// The card stops computing for good at the first upload of this many bytes. From then on it only logs its launches.
const size_t FATAL_UPLOAD = setting("MOCK_CUDA_FATAL_UPLOAD");
const size_t TOTAL_BYTES = setting("MOCK_CUDA_TOTAL_BYTES");
const int MAJOR = setting("MOCK_CUDA_COMPUTE_CAPABILITY");
size_t free_bytes = setting("MOCK_CUDA_FREE_BYTES");
bool computes = FATAL_UPLOAD > 0;
std::map<void*, size_t> allocations;

void log(const std::string& line) {
    static std::ofstream file(std::getenv("MOCK_CUDA_LOG"));
    file << line << std::endl;
}

struct Kernel {
    std::string name, source;
    Body body = nullptr;
};

// Kernels are kept by the hash of their source, so that later runs and the compiler's test find them.
bool build(Kernel& kernel) {
    std::string stem = std::getenv("MOCK_CUDA_KERNELS") + ("/" + std::to_string(std::hash<std::string>()(kernel.source)));
    std::ofstream(stem + ".cu") << kernel.source;
    if (!computes) return true;
    if (!std::filesystem::exists(stem + ".so")) {
        // A kernel has its own name for the shared memory, which is bound here to the one array.
        std::ofstream(stem + ".h") << std::regex_replace(kernel.source, std::regex(R"(extern __shared__.*\[\])"), "$& asm(\"shared_memory\")");
        std::string command = std::getenv("MOCK_CUDA_COMPILER");
        command += " -DKERNEL=" + kernel.name + " -DSOURCE='\"" + stem + ".h\"' -o '" + stem + ".so'";
        if (std::system(command.c_str()) != 0) return false;
    }
    kernel.body = (Body)dlsym(dlopen((stem + ".so").c_str(), RTLD_NOW), "run_thread");
    return kernel.body != nullptr;
}

void* map(size_t bytes) { return mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0); }

void copy(void* to, const void* from, size_t bytes, bool is_upload) {
    if (is_upload && bytes >= FATAL_UPLOAD) computes = false;
    if (computes) std::memcpy(to, from, bytes);
}

void download(void* to, const void* from, size_t bytes) {
    computes ? std::memcpy(to, from, bytes) : std::memset(to, 0, bytes);
}

// One side of a pitched copy, as the driver lays it out.
struct Side {
    size_t x, y;
    int memory_type;
    char *host, *device;
    void* array;
    size_t pitch;

    bool is_host() const { return memory_type == 1; }
    char* row(size_t index) const { return (is_host() ? host : device) + (y + index) * pitch + x; }
};

struct PitchedCopy {
    Side from, to;
    size_t width, height;
};

}  // namespace

#define SUCCEEDS(name) int name() { return 0; }
#define GIVES_HANDLE(name) int name(void** handle) { *handle = &allocations; return 0; }

extern "C" {

SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuFuncSetAttribute) SUCCEEDS(cuModuleUnload) SUCCEEDS(cuMemFreeHost)
SUCCEEDS(cuEventRecord) SUCCEEDS(cuEventSynchronize) SUCCEEDS(cuEventQuery) SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuStreamWaitEvent) SUCCEEDS(cuStreamSynchronize) SUCCEEDS(cuStreamDestroy_v2) SUCCEEDS(cuInit)
GIVES_HANDLE(cuDevicePrimaryCtxRetain) GIVES_HANDLE(cuCtxGetCurrent) GIVES_HANDLE(cuEventCreate)
GIVES_HANDLE(cuStreamCreate) GIVES_HANDLE(cuStreamCreateWithPriority)

int cuDriverGetVersion(int* version) { *version = setting("MOCK_CUDA_VERSION"); return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int number) { *device = number; return 0; }
int cuDeviceGetName(char* name, int length) { std::snprintf(name, length, "Mock card"); return 0; }
int cuDeviceGetPCIBusId(char* address, int length) { std::snprintf(address, length, "0000:01:00.0"); return 0; }
int cuDeviceTotalMem_v2(size_t* total) { *total = TOTAL_BYTES; return 0; }
int cuMemGetInfo_v2(size_t* free, size_t* total) { *free = free_bytes; *total = TOTAL_BYTES; return 0; }
int cuCtxGetStreamPriorityRange(int* least, int* greatest) { *least = *greatest = 0; return 0; }
// The real NVRTC asks for the private calls of its cache.
int cuGetExportTable() { return NOT_SUPPORTED; }
int cuGetErrorString(int, const char** text) { *text = "the mock refused"; return 0; }
int cuGetErrorName(int, const char** text) { *text = "MOCK"; return 0; }

// These are an A100's limits, by the numbers of the driver's attributes.
int cuDeviceGetAttribute(int* value, int attribute) {
    static const std::map<int, int> limits = {{1, 1024}, {2, 1024}, {3, 1024}, {4, 64}, {5, 0x7fffffff}, {6, 65535},
                                              {7, 65535}, {10, WARP}, {16, 108}, {75, MAJOR}, {76, 0}, {97, SHARED_BYTES}};
    *value = limits.contains(attribute) ? limits.at(attribute) : 0;
    return 0;
}

int cuMemAlloc_v2(void** memory, size_t bytes) {
    if (bytes > free_bytes) return OUT_OF_MEMORY;
    free_bytes -= bytes;
    allocations[*memory = map(bytes)] = bytes;
    return 0;
}

int cuMemFree_v2(void* memory) {
    size_t bytes = allocations.extract(memory).mapped();
    free_bytes += bytes;
    return munmap(memory, bytes);
}

int cuMemAllocAsync(void** memory, size_t bytes) { return cuMemAlloc_v2(memory, bytes); }
int cuMemFreeAsync(void* memory) { return cuMemFree_v2(memory); }
int cuMemAllocHost_v2(void** memory, size_t bytes) { *memory = map(bytes); return 0; }
int cuMemcpyHtoDAsync_v2(void* to, void* from, size_t bytes) { copy(to, from, bytes, true); return 0; }
int cuMemcpyDtoDAsync_v2(void* to, void* from, size_t bytes) { copy(to, from, bytes, false); return 0; }
int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t bytes) { log("read"); download(to, from, bytes); return 0; }

int cuMemcpy2DAsync_v2(const PitchedCopy* pitched) {
    auto [from, to, width, height] = *pitched;
    for (size_t row = 0; row < height; row++) {
        to.is_host() ? download(to.row(row), from.row(row), width) : copy(to.row(row), from.row(row), width, from.is_host());
    }
    return 0;
}

int cuModuleLoadData(Kernel** module, const char* source) { *module = new Kernel{"", source}; return 0; }

int cuModuleGetFunction(Kernel** function, Kernel* module, const char* name) {
    module->name = name;
    *function = module;
    return build(*module) ? 0 : INVALID_PTX;
}

int cuLaunchKernel(Kernel* kernel, unsigned across, unsigned down, unsigned deep, unsigned x, unsigned y, unsigned z,
                   unsigned, void*, void** arguments) {
    log(kernel->name);
    if (computes) run_grid(kernel->body, {across, down, deep}, {x, y, z}, arguments);
    return 0;
}

SUCCEEDS(nvrtcCompileProgram)
int nvrtcVersion(int* major, int* minor) { *major = 12; *minor = 0; return 0; }
int nvrtcGetNumSupportedArchs(int* count) { *count = 1; return 0; }
int nvrtcGetSupportedArchs(int* architectures) { *architectures = 10 * MAJOR; return 0; }
int nvrtcCreateProgram(char** program, const char* source) { *program = strdup(source); return 0; }
int nvrtcGetPTXSize(char* program, size_t* size) { *size = std::strlen(program) + 1; return 0; }
int nvrtcGetPTX(char* program, char* ptx) { std::strcpy(ptx, program); return 0; }
}

// A CUPTI that reports the work which a test makes up through the `stub_` functions.
// With STUB_REAL_CUPTI, the library of that path names the functions and walks the records. Otherwise the
// kernels' records are longer than the header's, as a later release's would be, and have unknown ones between them.
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define UNKNOWN_KIND 9999
#define UNKNOWN_BYTES 40
#define MAX_BUFFERS 4096

static struct buffer { uint8_t *start; size_t size, used; int is_unfinished; } buffers[MAX_BUFFERS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc callback;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static char is_watched[3][2048], is_enabled[64];
static int buffer_count, is_stalled, to_drop;
static uint32_t correlation = UINT32_MAX - 20; // It wraps.
static size_t dropped;
static __thread int is_job;

static void unlock(int *unused) { pthread_mutex_unlock(&mutex); }
#define LOCK __attribute__((cleanup(unlock), unused)) int locked = pthread_mutex_lock(&mutex)
#define FORBID(why) (fprintf(stderr, "%s: %s\n", __func__, why), abort())
#define REAL(function) ((__typeof__(&function))real(#function))

static void *real(const char *function) {
    const char *path = getenv("STUB_REAL_CUPTI");
    void *library = path ? dlopen(path, RTLD_LAZY) : NULL;
    if (path && !library) FORBID(dlerror());
    return library ? dlsym(library, function) : NULL;
}

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static size_t size_of(uint32_t kind) {
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return setting("STUB_KERNEL_BYTES", sizeof(CUpti_ActivityKernel9) + (getenv("STUB_REAL_CUPTI") ? 0 : 24));
    case CUPTI_ACTIVITY_KIND_MEMCPY: return sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMSET: return sizeof(CUpti_ActivityMemset4);
    default: return UNKNOWN_BYTES;
    }
}

static void append(const void *record, size_t bytes) {
    LOCK;
    uint32_t kind = *(const uint32_t *)record;
    if (kind != UNKNOWN_KIND && !is_enabled[kind]) return;
    if (kind != UNKNOWN_KIND && to_drop) { to_drop--, dropped++; return; }
    size_t size = size_of(kind), max_records;
    if (!buffer_count || buffers[buffer_count - 1].used + size > buffers[buffer_count - 1].size) {
        if (buffer_count == MAX_BUFFERS) FORBID("nobody flushes");
        struct buffer *new = memset(&buffers[buffer_count++], 0, sizeof *new);
        request(&new->start, &new->size, &max_records);
        if (!new->start || (uintptr_t)new->start % 8) FORBID("the buffer is missing or not aligned");
    }
    struct buffer *last = &buffers[buffer_count - 1];
    memcpy(memset(last->start + last->used, 0xa5, size), record, bytes);
    last->used += size;
    last->is_unfinished |= is_stalled;
}

static void tell(CUpti_CallbackDomain domain, CUpti_CallbackId function, CUpti_ApiCallbackSite site) {
    CUresult status = CUDA_SUCCESS;
    CUpti_CallbackData data = {.callbackSite = site, .correlationId = correlation, .functionReturnValue = &status};
    if (callback && is_watched[domain][function]) callback(NULL, domain, function, &data);
}

// A call of the runtime with the driver's inside it. Returns the time.
static uint64_t call(CUpti_CallbackId runtime, CUpti_CallbackId driver) {
    is_job = 1, correlation += 3;
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, runtime, CUPTI_API_ENTER);
    tell(CUPTI_CB_DOMAIN_DRIVER_API, driver, CUPTI_API_ENTER);
    tell(CUPTI_CB_DOMAIN_DRIVER_API, driver, CUPTI_API_EXIT);
    tell(CUPTI_CB_DOMAIN_RUNTIME_API, runtime, CUPTI_API_EXIT);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}
#define CALL(runtime, driver) call(CUPTI_RUNTIME_TRACE_CBID_##runtime, CUPTI_DRIVER_TRACE_CBID_##driver)
#define WHERE .deviceId = 1, .contextId = 5, .streamId = 7, .correlationId = correlation

static void add_kernel(const char *name, uint64_t start, uint64_t ns) {
    CUpti_ActivityKernel9 record = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, WHERE, .name = name};
    if (ns) record.start = start, record.end = start + ns;
    append(&record, sizeof record);
    if (!getenv("STUB_REAL_CUPTI")) append(&(uint32_t){UNKNOWN_KIND}, 4);
}

// A kernel of no time has lost its stamps.
void stub_kernel(const char *name, uint64_t ns) { add_kernel(name, CALL(cudaLaunchKernel_v7000, cuLaunchKernel), ns); }
void stub_graph(const char *name, uint64_t ns, int kernels) {
    uint64_t start = CALL(cudaGraphLaunch_v10000, cuGraphLaunch);
    for (int index = 0; index < kernels; index++) add_kernel(name, start + index * ns, ns);
}
// Captures a kernel, which gives no record.
void stub_capture(void) {
    CALL(cudaStreamBeginCapture_v10000, cuStreamBeginCapture_v2);
    CALL(cudaLaunchKernel_v7000, cuLaunchKernel);
    CALL(cudaStreamEndCapture_v10000, cuStreamEndCapture);
}
void stub_copy(uint64_t bytes, uint64_t ns) {
    uint64_t start = CALL(cudaMemcpyAsync_v3020, cuMemcpyHtoDAsync_v2);
    CUpti_ActivityMemcpy6 record = {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, WHERE, .bytes = bytes, .start = start, .end = start + ns};
    append(&record, sizeof record);
}
void stub_fill(uint64_t bytes, uint64_t ns) {
    uint64_t start = CALL(cudaMemsetAsync_v3020, cuMemsetD8Async);
    CUpti_ActivityMemset4 record = {CUPTI_ACTIVITY_KIND_MEMSET, WHERE, .bytes = bytes, .start = start, .end = start + ns};
    append(&record, sizeof record);
}
// What is launched meanwhile stays unfinished, and holds its buffer back.
void stub_stall_kernels(int stalled) { LOCK; is_stalled = stalled; }
void stub_drop(int records) { LOCK; to_drop = records; }
// What PyTorch's profiler does when it stops. It also leaves a buffer of its own.
void stub_take_over(void) {
    static uint64_t foreign[32] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
    complete(NULL, 0, (uint8_t *)foreign, sizeof foreign, sizeof foreign);
    LOCK;
    is_enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] = 0;
}
int stub_buffers(void) { LOCK; return buffer_count; }
int stub_is_in_use(void) { return callback || is_enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL]; }

CUptiResult cuptiGetVersion(uint32_t *out) { *out = setting("STUB_VERSION", CUPTI_API_VERSION); return 0; }
CUptiResult cuptiGetResultString(CUptiResult status, const char **out) { return CUPTI_ERROR_INVALID_PARAMETER; }
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *out, CUpti_CallbackFunc function, void *data) {
    if (setting("STUB_SUBSCRIBE", 0)) return setting("STUB_SUBSCRIBE", 0);
    *out = (void *)&callback, callback = function;
    return 0;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) { callback = NULL; return 0; }
CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain, CUpti_CallbackId function) {
    is_watched[domain][function] = enable;
    return 0;
}
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t function, const char **out) {
    if (REAL(cuptiGetCallbackName)) return REAL(cuptiGetCallbackName)(domain, function, out);
#define NAME(API, name) if (domain == CUPTI_CB_DOMAIN_##API##_API && function == CUPTI_##API##_TRACE_CBID_##name) return *out = #name, 0
    NAME(RUNTIME, cudaLaunchKernel_v7000);
    NAME(DRIVER, cuLaunchKernel);
    NAME(DRIVER, cuGraphLaunch);
    NAME(DRIVER, cuMemcpyHtoDAsync_v2);
    NAME(DRIVER, cuMemsetD8Async);
    NAME(DRIVER, cuStreamBeginCapture_v2);
    NAME(DRIVER, cuStreamEndCapture);
    return CUPTI_ERROR_INVALID_PARAMETER;
}
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc first, CUpti_BuffersCallbackCompleteFunc second) {
    request = first, complete = second;
    return 0;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    if (kind == CUPTI_ACTIVITY_KIND_KERNEL) FORBID("it makes kernels run one at a time");
    if (setting("STUB_ENABLE", 0)) return setting("STUB_ENABLE", 0);
    is_enabled[kind] = 1;
    return 0;
}
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *out) {
    LOCK;
    *out = dropped, dropped = 0;
    return 0;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
    if (REAL(cuptiActivityGetNextRecord)) return REAL(cuptiActivityGetNextRecord)(buffer, used, record);
    uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : buffer;
    if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return 0;
}

// CUPTI's worker. It delivers the newest buffer first, since no order is promised.
static void *deliver(void *is_forced) {
    for (;;) {
        struct buffer buffer;
        {
            LOCK;
            int index = buffer_count - 1;
            while (index >= 0 && is_stalled && buffers[index].is_unfinished && !is_forced) index--;
            if (index < 0) return NULL;
            buffer = buffers[index];
            memmove(&buffers[index], &buffers[index + 1], (--buffer_count - index) * sizeof buffer);
        }
        complete(NULL, 0, buffer.start, buffer.size, buffer.used);
    }
}
CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    if (is_job) FORBID("it blocks the job");
    pthread_t worker;
    pthread_create(&worker, NULL, deliver, (void *)(uintptr_t)(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    pthread_join(worker, NULL);
    return 0;
}

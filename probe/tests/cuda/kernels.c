// A job that launches kernels through the stub CUPTI. It plays the driver too, by calling the injection.
#include <dlfcn.h>
#include <lagline.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int InitializeInjection(void);
extern struct { const char *name; int (*init)(void **, uint64_t, int *, const char *, int, int, int, void *); } ncclProfiler_v5;

// The probe may be the one to load CUPTI, so the job is not linked with it.
static void *cupti;
#define CUPTI(name, ...) ((int (*)(__VA_ARGS__))dlsym(cupti, "stub_" #name))
#define KERNEL CUPTI(kernel, const char *, uint64_t)

static void wait_for_delivery(void) {
    while (CUPTI(buffers, void)()) usleep(1000);
}

static void kinds(void) {
    KERNEL("_ZN2at4gemmIfEEvPT_", 1000);
    KERNEL("f", 2000);
    CUPTI(copy, uint64_t, uint64_t)(64, 3000);
    CUPTI(fill, uint64_t, uint64_t)(32, 4000);
    lagline_step_end();
    CUPTI(capture, void)();
    CUPTI(graph, const char *, uint64_t, int)("node", 5000, 2);
    KERNEL("_Z22ncclDevKernel_SendRecvv", 6000);
    KERNEL("_Z23ncclDevKernel_AllReducev", 7000);
    KERNEL("ncclSymkDevKernel_AllReduce", 8000);
}

// The host runs steps ahead of the device. A kernel lasts as many nanoseconds as its step's number, and one more.
static void ahead(void) {
    for (int step = 0; step < 6; step++) {
        CUPTI(stall_kernels, int)(step >= 2);
        for (int index = 0; index < 500; index++) KERNEL("gemm", step + 1);
        lagline_step_end();
        usleep(200000);
    }
    CUPTI(stall_kernels, int)(0);
    wait_for_delivery();
}

static void losses(void) {
    KERNEL("whole", 1);
    wait_for_delivery();
    lagline_step_end();
    KERNEL("untimed", 0);
    lagline_step_end();
    CUPTI(drop, int)(2);
    for (int index = 0; index < 3; index++) KERNEL("dropped", 1);
    wait_for_delivery();
}

static void taken_over(void) {
    KERNEL("before", 1);
    wait_for_delivery();
    lagline_step_end();
    CUPTI(take_over, void)();
    KERNEL("after", 1);
    lagline_step_end();
    sleep(7);
}

int main(int count, char **arguments) {
    for (int index = 2; index < count; index++) {
        if (!dlopen(arguments[index], RTLD_LAZY)) return fprintf(stderr, "%s\n", dlerror()), 1;
    }
    if (InitializeInjection() != 1 || InitializeInjection() != 1) return 1;
    cupti = dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD);
    lagline_step_begin(0);
    if (getenv("WITH_NCCL_PLUGIN")) ncclProfiler_v5.init(&(void *){0}, 1, &(int){0}, NULL, 1, 2, 0, NULL);
    if (!strcmp(arguments[1], "kinds")) kinds();
    if (!strcmp(arguments[1], "ahead")) ahead();
    if (!strcmp(arguments[1], "losses")) losses();
    if (!strcmp(arguments[1], "taken-over")) taken_over();
    if (!strcmp(arguments[1], "off") && CUPTI(is_in_use, void) && CUPTI(is_in_use, void)()) return 1;
    lagline_step_end();
}

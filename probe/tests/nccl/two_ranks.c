// Two processes run the real libnccl on loopback, with a stub for the GPU. Rank 0 ends in two collectives to
// which rank 1 never comes. Both abort when the input closes.
// Usage: two_ranks LIBNCCL SYMBOLS
#define _GNU_SOURCE
// nccl.h includes these two, which need a further wheel.
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
#include <dlfcn.h>
#include <nccl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "runtime.h"

enum { CHANNELS = 64, RING = 64 };
static const uint64_t TIMER_EPOCH = 1500000000000000000;

typedef struct { uint64_t counter, time; } Ring[RING];
typedef struct { struct { char other[72]; Ring *started, *completed; } *communicator; uint64_t channels; } Arguments;

static int rank, launches;
static enum { FINISH, HANG, NEVER_BEGIN } fate;

static void stamp(Ring ring, uint64_t counter, uint64_t time) {
    ring[counter % RING].time = time;
    __atomic_store_n(&ring[counter % RING].counter, counter, __ATOMIC_RELEASE);
}

// The n-th kernel takes n microseconds and `rank` nanoseconds on its last channel, and less on the others.
// It prints when it began.
static void play_kernel(void *pointer) {
    static uint64_t counters[CHANNELS];
    Arguments *arguments = pointer;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t stop = now.tv_sec * 1000000000 + now.tv_nsec - TIMER_EPOCH, duration = 1000 * ++launches + rank;
    dprintf(1, "kernel %d %lu %d\n", rank, stop - duration + TIMER_EPOCH, __builtin_popcountl(arguments->channels));
    for (int channel = CHANNELS; channel-- && fate != NEVER_BEGIN;) {
        if (!(arguments->channels >> channel & 1)) continue;
        stamp(arguments->communicator->started[channel], ++counters[channel], stop - duration--);
        if (fate == FINISH) stamp(arguments->communicator->completed[channel], counters[channel], stop);
    }
}

static void *library;

static void check(int is_right, const char *what) {
    if (!is_right) fprintf(stderr, "rank %d failed: %s\n", rank, what), exit(1);
}
#define NCCL(function, ...) check(((typeof(&function))dlsym(library, #function))(__VA_ARGS__) == ncclSuccess, #function)

int main(int count, char **arguments) {
    int ids[2], status = 0;
    check(!pipe(ids), "pipe");
    rank = fork() == 0;
    if (rank) prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("NCCL_HOSTID", rank ? "one" : "zero", 1);
    library = dlopen(arguments[1], RTLD_NOW);
    check(library != NULL, dlerror());
    Dl_info place;
    dladdr(dlsym(library, "ncclAllReduce"), &place);
    replace_runtime(place.dli_fbase, fopen(arguments[2], "r"));

    ncclUniqueId id;
    ncclComm_t world;
    if (!rank) NCCL(ncclGetUniqueId, &id);
    check((rank ? read(ids[0], &id, sizeof id) : write(ids[1], &id, sizeof id)) == sizeof id, "passing the identifier");
    NCCL(ncclCommInitRank, &world, 2, id, rank);

    char *in = malloc(8 << 20), *out = malloc(8 << 20);
    NCCL(ncclAllReduce, in, out, 1 << 20, ncclFloat32, ncclSum, world, NULL);
    NCCL(ncclAllGather, in, out, 1000, ncclBfloat16, world, NULL);
    NCCL(ncclAllReduce, in, out, 100, ncclUint8, ncclSum, world, NULL);
    NCCL(ncclReduceScatter, in, out, 500, ncclFloat64, ncclSum, world, NULL);
    NCCL(ncclBroadcast, in, out, 30, ncclInt32, 0, world, NULL);
    if (rank) NCCL(ncclRecv, out, 1 << 20, ncclFloat16, 0, world, NULL);
    else NCCL(ncclSend, in, 1 << 20, ncclFloat16, 1, world, NULL);
    for (fate = HANG; fate <= NEVER_BEGIN && !rank; fate++) NCCL(ncclAllReduce, in, out, 1 << 20, ncclFloat32, ncclSum, world, NULL);

    while (getchar() != EOF) {}
    NCCL(ncclCommAbort, world);
    if (!rank) wait(&status);
    return status != 0;
}

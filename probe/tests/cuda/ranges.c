// A job that times ranges on the stub driver's second device.
#include <assert.h>
#include <cuda.h>
#include <lagline.h>
#include <string.h>
#include <unistd.h>

CUresult stub_work(CUstream stream, int64_t ns);
CUresult stub_stall(CUstream stream, int is_stalled);
void stub_fail(const char *function, int status);
int stub_contexts_made(void);
int stub_is_started(void);

static void step(int64_t ns) {
    int32_t range = lagline_begin_on_stream(lagline_name("forward"), 2, NULL);
    stub_work(NULL, ns);
    lagline_end(range);
    lagline_step_end();
}

int main(int count, char **arguments) {
    lagline_step_begin(0);
    if (!strcmp(arguments[1], "cpu")) {
        step(1000);
        return stub_is_started();
    }
    CUcontext context;
    assert(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 1) && !cuCtxSetCurrent(context));
    step(1000);
    if (!strcmp(arguments[1], "failing")) stub_fail("cuEventRecord", 999);
    stub_stall(NULL, 1);
    step(2000);
    stub_fail("", 0);
    step(3000);
    // The probe has time to promise too much.
    usleep(400000);
    stub_stall(NULL, !strcmp(arguments[1], "stalled"));
    return stub_contexts_made() != 1;
}

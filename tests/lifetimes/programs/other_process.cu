// Two streams are ordered only through a second process, which waits for one event and records
// another.
#include <sys/wait.h>

#include "cases.cuh"
#include "races.cuh"

static int relay() {
    cudaIpcEventHandle_t handles[2];
    cudaEvent_t used, relayed;
    char byte = 0;
    EXPECT(read(0, handles, sizeof handles) == sizeof handles);
    OK(cudaIpcOpenEventHandle(&used, handles[0]));
    OK(cudaIpcOpenEventHandle(&relayed, handles[1]));
    EXPECT(write(1, &byte, 1) == 1);
    while (read(0, &byte, 1) == 1) {
        OK(cudaStreamWaitEvent(0, used));
        OK(cudaEventRecord(relayed, 0));
        EXPECT(write(1, &byte, 1) == 1);
    }
    return cudaDeviceSynchronize();
}

static struct {
    cudaEvent_t used, relayed;
    int requests[2], answers[2];
    pid_t process;

    void ask(const void *request, ssize_t size) {
        char answer;
        EXPECT(write(requests[1], request, size) == size);
        EXPECT(read(answers[0], &answer, 1) == 1 && !answer);
    }

    void start() {
        cudaIpcEventHandle_t handles[2];
        OK(cudaEventCreateWithFlags(&used, cudaEventDisableTiming | cudaEventInterprocess));
        OK(cudaEventCreateWithFlags(&relayed, cudaEventDisableTiming | cudaEventInterprocess));
        OK(cudaIpcGetEventHandle(&handles[0], used));
        OK(cudaIpcGetEventHandle(&handles[1], relayed));
        EXPECT(!pipe(requests) && !pipe(answers));
        if (!(process = fork())) {
            dup2(requests[0], 0), dup2(answers[1], 1), close(requests[1]);
            _exit(execl(program, program, "relay", nullptr));
        }
        close(answers[1]);
        ask(handles, sizeof handles);
    }

    void stop() {
        int status;
        close(requests[1]);
        EXPECT(waitpid(process, &status, 0) == process && !status);
    }
} peer;

// expect: use-after-free kernel=copy_out streams=busy,idle
CASE(event_from_another_process) {
    if (!peer.process) peer.start();
    int *block = old_block();
    hold(busy);
    copy_out<<<1, COUNT, 0, busy>>>(block, out);  // <- use
    OK(cudaEventRecord(peer.used, busy));
    peer.ask("", 1);
    if (!bug) OK(cudaStreamWaitEvent(idle, peer.relayed));
    reuse(block);
    expect_out(OLD);
}

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "relay")) return relay();
    int status = run_cases(count, arguments);
    peer.stop();
    return status;
}

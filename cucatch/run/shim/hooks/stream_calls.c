// The calls that capture or destroy a stream, or give it a callback or a semaphore.
#include "base/driver_api.h"
#include "device/captures.h"
#include "graphs/capturing.h"
#include "hooks/hook.h"
#include "order/operation.h"
#include "work/idle.h"
#include "work/operations.h"

#define BEGIN_CAPTURE_HOOK(symbol, name, first, last, parameters, arguments)               \
    STREAM_HOOK(symbol, _ptsz, name, first, last, parameters, arguments) {                 \
        operation_mark_uses(explicit_stream(stream, per_thread));                          \
        capturing_before_begin();                                                          \
        return capturing_after_begin(real arguments, explicit_stream(stream, per_thread)); \
    }
BEGIN_CAPTURE_HOOK(cuStreamBeginCapture, cuStreamBeginCapture, 10000, 10009, (CUstream stream),
                   (stream))
BEGIN_CAPTURE_HOOK(cuStreamBeginCapture_v2, cuStreamBeginCapture, 10010, LATEST,
                   (CUstream stream, int mode), (stream, mode))
BEGIN_CAPTURE_HOOK(cuStreamBeginCaptureToGraph, cuStreamBeginCaptureToGraph, 12030, LATEST,
                   (CUstream stream, CUgraph graph, void *nodes, void *edges, size_t count,
                    int mode),
                   (stream, graph, nodes, edges, count, mode))

STREAM_HOOK(cuStreamEndCapture, _ptsz, cuStreamEndCapture, 10000, LATEST,
            (CUstream stream, CUgraph *graph), (stream, graph)) {
    CUresult status = real(stream, graph);
    stream = explicit_stream(stream, per_thread);
    if (!is_captured(stream)) capturing_end(stream_key(stream));
    return status;
}

HOOK(cuStreamDestroy_v2, cuStreamDestroy, 4000, LATEST, (CUstream stream), (stream)) {
    // Beforehand, since another thread may be given this handle at once.
    operation_mark_uses(stream);
    capturing_lose_stream(stream);
    return real(stream);
}

static CUresult after_operation(CUresult status, CUstream stream, Operation operation) {
    operation.stream = stream;
    operation.is_captured = !status && is_captured(stream);
    if (!status) operation_note(&operation);
    return status;
}

// The program's own function may be waiting for the thread that launches. To miss a newer version
// of these only lengthens a wait, which is not worth a warning.
#define CALLBACK_HOOK(name, first, parameters, arguments)                                        \
    STREAM_HOOK(name, _ptsz, name, first, LATEST - 1, parameters, arguments) {                   \
        CUstream own = explicit_stream(stream, per_thread);                                      \
        work_note(WORK_UNKNOWN);                                                                 \
        operation_mark_uses(own);                                                                \
        return after_operation(real arguments, own,                                              \
                               (Operation){.waits = 1 << WAITING_IN_CALLBACK, .signals = true}); \
    }
CALLBACK_HOOK(cuLaunchHostFunc, 10000, (CUstream stream, void *function, void *data),
              (stream, function, data))
CALLBACK_HOOK(cuStreamAddCallback, 5000,
              (CUstream stream, void *function, void *data, unsigned flags),
              (stream, function, data, flags))

#define SEMAPHORE_HOOK(name, ...)                                                              \
    STREAM_HOOK(name, _ptsz, name, 10000, LATEST,                                              \
                (void *semaphores, void *settings, unsigned count, CUstream stream),           \
                (semaphores, settings, count, stream)) {                                       \
        return after_operation(real(semaphores, settings, count, stream),                      \
                               explicit_stream(stream, per_thread), (Operation){__VA_ARGS__}); \
    }
SEMAPHORE_HOOK(cuSignalExternalSemaphoresAsync, .signals = true, .publishes = true)
SEMAPHORE_HOOK(cuWaitExternalSemaphoresAsync, .waits = 1 << WAITING_FOR_DEVICE,
               .awaits_value = true)

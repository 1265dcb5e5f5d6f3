#include "base/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/locks.h"
#include "base/trace.h"

enum { HIGH_DESCRIPTOR = 200, CLOSE_MEMORY_ON_EXEC = 1 };

Journal *journal;
Options options;

_Atomic SessionState session_state;
static pthread_mutex_t socket_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sockaddr_un supervisor_address = {.sun_family = AF_UNIX};
static struct sockaddr_un compiler_address = {.sun_family = AF_UNIX};
static int supervisor = -1;
static ino_t supervisor_inode;

// The program may change its environment before it first uses CUDA.
static __attribute__((constructor)) void read_environment(void) {
    const char *directory = getenv(RUN_VARIABLE);
    if (!directory) return;
    size_t room = sizeof supervisor_address.sun_path;
    snprintf(supervisor_address.sun_path, room, "%s/%s", directory, SOCKET_NAME);
    snprintf(compiler_address.sun_path, room, "%s/%s", directory, COMPILER_SOCKET_NAME);
}

static bool move_bytes(int peer, void *data, size_t size, bool sending) {
    for (char *at = data; size;) {
        ssize_t done = sending ? send(peer, at, size, MSG_NOSIGNAL) : recv(peer, at, size, 0);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) return false;
        at += done;
        size -= done;
    }
    return true;
}

// The program may have closed our descriptor, and the number may now be one of its files.
static bool is_connected(void) {
    struct stat status;
    return !fstat(supervisor, &status) && S_ISSOCK(status.st_mode) &&
           status.st_ino == supervisor_inode;
}

// The caller frees it. Null if it is empty.
static void *receive_answer(int peer, size_t *size) {
    MessageHeader header = {0};
    bool received = move_bytes(peer, &header, sizeof header, false);
    void *answer = received && header.size ? zeroed(header.size) : NULL;
    *size = received && move_bytes(peer, answer, header.size, false) ? header.size : 0;
    if (*size) return answer;
    free(answer);
    return NULL;
}

static size_t copy_answer(void *received, size_t size, void *answer, size_t capacity) {
    size = smaller(size, capacity);
    if (size) memcpy(answer, received, size);
    free(received);
    return size;
}

static void *exchange(int peer, Message kind, const void *payload, size_t size,
                      size_t *answer_size) {
    MessageHeader header = {kind, size};
    bool sent = header.size == size && move_bytes(peer, &header, sizeof header, true) &&
                move_bytes(peer, (void *)payload, size, true);
    return sent ? receive_answer(peer, answer_size) : NULL;
}

static bool connect_to(int peer, const struct sockaddr_un *address) {
    while (connect(peer, (const struct sockaddr *)address, sizeof *address))
        if (errno != EINTR) return false;
    return true;
}

void *session_fetch(Message kind, const void *payload, size_t size, size_t *answer_size) {
    LOCKED(socket_lock);
    *answer_size = 0;
    return is_connected() ? exchange(supervisor, kind, payload, size, answer_size) : NULL;
}

// On a connection of its own, so that other threads go on meanwhile.
void *session_compile(Message kind, const void *payload, size_t size, size_t *answer_size) {
    int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    *answer_size = 0;
    bool connected = connect_to(peer, &compiler_address);
    void *answer = connected ? exchange(peer, kind, payload, size, answer_size) : NULL;
    close(peer);
    return answer;
}

size_t session_ask(Message kind, const void *payload, size_t size, void *answer, size_t capacity) {
    void *received = session_fetch(kind, payload, size, &size);
    return copy_answer(received, size, answer, capacity);
}

void session_warn(const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    session_ask(MESSAGE_WARNING, text, strlen(text), NULL, 0);
}

// Returns 0 once the text is full. A NUL follows the data.
uint32_t text_add(const void *data, size_t size) {
    uint32_t at = __atomic_load_n(&journal->text_used, __ATOMIC_RELAXED);
    do {
        if (at + size + 8 > TEXT_BYTES) return 0;
    } while (!__atomic_compare_exchange_n(&journal->text_used, &at, round_up(at + size + 1, 8),
                                          true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    memcpy(journal->text + at, data, size);
    return at;
}

static bool connect_to_supervisor(void) {
    int low = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    supervisor = fcntl(low, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (supervisor < 0)
        supervisor = low;
    else
        close(low);
    struct stat status;
    if (!connect_to(supervisor, &supervisor_address) || fstat(supervisor, &status)) return false;
    supervisor_inode = status.st_ino;
    return true;
}

static bool say_hello(int memory) {
    MessageHeader header = {MESSAGE_HELLO, 0};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof memory)];
    } control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof memory);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &memory, sizeof memory);
    struct msghdr message = {.msg_iov = &(struct iovec){&header, sizeof header},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (sendmsg(supervisor, &message, MSG_NOSIGNAL) != sizeof header) return false;
    size_t size;
    void *received = receive_answer(supervisor, &size);
    return copy_answer(received, size, &options, sizeof options) == sizeof options;
}

static bool share_journal(void) {
    int memory = syscall(SYS_memfd_create, "cucatch-journal", CLOSE_MEMORY_ON_EXEC);
    void *mapping = MAP_FAILED;
    if (memory >= 0 && !ftruncate(memory, sizeof *journal))
        mapping = mmap(NULL, sizeof *journal, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (mapping == MAP_FAILED) {
        session_warn("process %d runs unchecked: no shared memory (%s)", getpid(), strerror(errno));
    } else {
        madvise(mapping, sizeof *journal, MADV_DONTDUMP);
        journal = mapping;
        journal->allocations_used = FIRST_ENTRY;
        journal->kernels_used = 1;
        journal->text_used = 8;
    }
    bool shared = journal && say_hello(memory);
    close(memory);
    return shared;
}

// CUDA does not work in the child of a process that has used it, until that child calls exec.
static void leave_in_child(void) {
    session_state = SESSION_PASSING_THROUGH;
    if (is_connected()) close(supervisor);
}

bool session_connect(void) {
    bool started = *supervisor_address.sun_path && connect_to_supervisor() && share_journal();
    TRACE("session %s", started ? "started" : "not started: this process runs unchecked");
    if (started)
        pthread_atfork(NULL, NULL, leave_in_child);
    else
        close(supervisor);
    return started;
}

// Whether a kernel's machine code uses tensor maps. Under no lock.
MapUse session_map_use(uint32_t kernel) {
    uint8_t answer = MAP_USE_UNKNOWN;
    session_ask(MESSAGE_MAP_USE, &kernel, sizeof kernel, &answer, 1);
    return answer;
}

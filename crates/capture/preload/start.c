#include "start.h"

#include "channel.h"
#include "sampling.h"

extern char **environ;

_Atomic bool has_started;
struct object other_allocator;

static int (*next_fork)(void);

static void find_other_allocator(void) {
    struct object c_library = {0}, definer = {0};
    find_next("__libc_start_main", &c_library);
    // One that comes after the C library is still called by its own names.
    static const char *const NAMES[] = {"malloc", "mallocx", "tc_malloc", "mi_malloc"};
    for (size_t index = 0; index < COUNT_OF(NAMES); index++) {
        if (find_next(NAMES[index], &definer) && definer.base != c_library.base) {
            other_allocator = definer;
            return;
        }
    }
}

static void connect_once(char **environment) {
    static atomic_flag is_taken = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&is_taken)) return;
    struct channel *shared = environment && prepare_messages() ? connect_to_recorder(environment) : NULL;
    if (shared) {
        if (shared->interval <= 1) remember_all();
        find_other_allocator();
        if (other_allocator.dynamic) wrap_other_allocator();
        channel = shared;
        send_message(CONNECTED, (word)start, is_defined_earlier("malloc"));
    }
    has_started = true;
}

void start(void) {
    // Threads that come here together find the same, so none has to wait.
    static _Atomic bool has_functions;
    if (!has_functions) {
        find_allocating_functions();
        find_mapping_functions();
        next_fork = (int (*)(void))find_next("fork", NULL);
        has_functions = true;
    }
    if (environ) connect_once(environ);
}

__attribute__((constructor)) static void start_at_last(void) {
    start();
    connect_once(environ);
}

EXPORTED int fork(void) {
    ensure_started();
    if (channel) identify_thread();
    int child = next_fork();
    if (child == 0) reseed_after_fork();
    return child;
}

// AddressSanitizer would end the program, for not being its first library.
EXPORTED const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}

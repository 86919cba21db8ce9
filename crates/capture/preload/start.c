#include "start.h"

#include "channel.h"

extern char **environ;

_Atomic bool has_started;
struct object other_allocator;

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
        find_other_allocator();
        channel = shared;
        send_message(CONNECTED, (word)start, is_defined_earlier("malloc"));
    }
    has_started = true;
}

void start(void) {
    if (!has_started && environ) connect_once(environ);
}

__attribute__((constructor)) static void start_at_last(void) {
    connect_once(environ);
}

// AddressSanitizer would end the program, for not being its first library.
EXPORTED const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}

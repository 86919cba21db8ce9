// Wraps `malloc` and its relatives.
//
// Those that every C library has are exported. The others are wrapped only where an allocator defines them: otherwise
// they call the first kind, as `operator new` does, and exporting one would take the place of a plugin's own.

#include "channel.h"
#include "sampling.h"
#include "start.h"

// All take and give words in registers, so one type fits them all.
typedef word function(word a, word b, word c, word d);
#define PARAMETERS word a, word b, word c, word d
#define CALL_NEXT(name) ((function *)next_##name)(a, b, c, d)

static word next_malloc, next_free;
static _Atomic bool is_ready;

static void get_ready(void);

INLINED void ensure_ready(void) {
    if (!LIKELY(is_ready)) get_ready();
}

NOT_INLINED static word malloc_slowly(PARAMETERS) {
    ensure_ready();
    word block = CALL_NEXT(malloc);
    sample_block(block, a);
    return block;
}

// These two end in a jump, since most calls are theirs.
EXPORTED function wrap_malloc __asm__("malloc");
word wrap_malloc(PARAMETERS) {
    return LIKELY(next_malloc) && passes_by(a) ? CALL_NEXT(malloc) : malloc_slowly(a, b, c, d);
}

INLINED void note_free(word block) {
    if (may_be_picked(block) && forget(block)) send_message(FREED, block, 0);
}

NOT_INLINED static word free_slowly(PARAMETERS) {
    ensure_ready();
    note_free(a);
    return CALL_NEXT(free);
}

EXPORTED function wrap_free __asm__("free");
word wrap_free(PARAMETERS) {
    return LIKELY(!may_be_picked(a) && next_free) ? CALL_NEXT(free) : free_slowly(a, b, c, d);
}

// `passed` is from before the call. If that has changed, the function has called another wrapper for this block.
INLINED void note_allocation(uint64_t passed, word block, size_t size) {
    if (sampler.passed == passed && !passes_by(size)) sample_block(block, size);
}

// The recorder must hear before the call, since another thread may get the old address before it returns.
INLINED bool begin_move(word block) {
    bool is_told = may_be_picked(block) && forget(block);
    if (is_told) send_message(MOVING, block, 0);
    return is_told;
}

static void end_move(word old_block, bool has_failed) {
    if (has_failed) remember(old_block);
    send_message(has_failed ? NOT_MOVED : MOVED, old_block, 0);
}

// It saturates, so that a request which overflows is not taken for an empty one.
static size_t product(size_t count, size_t size) {
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

static size_t size_of_text(word text) {
    size_t length = 0;
    while (text && ((const char *)text)[length]) length++;
    return length + 1;
}

// The bodies of wrappers. `size` is of the parameters and the `result`, and where a block is given, it is `a`.

#define ALLOCATES(name, size)              \
    uint64_t passed = sampler.passed;      \
    word result = CALL_NEXT(name);         \
    note_allocation(passed, result, size); \
    return result

#define ALLOCATES_INTO_A(name, size)                                    \
    uint64_t passed = sampler.passed;                                   \
    word result = CALL_NEXT(name);                                      \
    note_allocation(passed, (int)result == 0 ? *(word *)a : 0, size);   \
    return result

#define ALLOCATES_UNLESS_B(name, size) \
    if (b) return CALL_NEXT(name);     \
    ALLOCATES(name, size)

#define REALLOCATES(name, size)                        \
    bool is_told = begin_move(a);                      \
    uint64_t passed = sampler.passed;                  \
    word result = CALL_NEXT(name);                     \
    if (is_told) end_move(a, !result && (size) != 0);  \
    note_allocation(passed, result, size);             \
    return result

#define FREES(name, size) \
    note_free(a);         \
    return CALL_NEXT(name)

#include "allocating_functions.h"

#define DEFINE_EXPORTED(name, BODY, size)          \
    static word next_##name;                       \
    EXPORTED function wrap_##name __asm__(#name);  \
    word wrap_##name(PARAMETERS) {                 \
        ensure_ready();                            \
        BODY(name, size);                          \
    }
FUNCTIONS_OF_C_LIBRARIES(DEFINE_EXPORTED)

#define DEFINE_HIDDEN(name, BODY, size) \
    static word next_##name;            \
    static word wrap_##name(PARAMETERS) { BODY(name, size); }
FUNCTIONS_OF_OTHER_ALLOCATORS(DEFINE_HIDDEN)

static void find_functions(void) {
    next_malloc = find_next("malloc", NULL);
    next_free = find_next("free", NULL);
#define FIND(name, BODY, size) next_##name = find_next(#name, NULL);
    FUNCTIONS_OF_C_LIBRARIES(FIND)
}

static void wrap_other_allocator(void) {
#define LIST(name, BODY, size) {#name, (word)wrap_##name, &next_##name},
    static const struct redirection REDIRECTIONS[] = {FUNCTIONS_OF_OTHER_ALLOCATORS(LIST)};
    redirect(&other_allocator, REDIRECTIONS, COUNT_OF(REDIRECTIONS));
}

// Threads that come here together find the same functions, so none has to wait.
__attribute__((constructor)) static void get_ready(void) {
    if (is_ready) return;
    find_functions();
    start();
    if (!has_started) return;
    if (!atomic_exchange(&is_ready, true) && other_allocator.dynamic) wrap_other_allocator();
}

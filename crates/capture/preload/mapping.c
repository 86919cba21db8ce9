// Wraps `mmap` and its relatives. The recorder hears of every call, since it alone knows which pages are anonymous.

#include <sys/mman.h>

#include "channel.h"
#include "sampling.h"
#include "start.h"

// Linux 5.7 has it, and older headers do not.
enum { LEAVES_OLD_MAPPING = 4 };

static word (*next_mmap)(word, size_t, int, int, int, long);
static word (*next_mremap)(word, size_t, size_t, int, word);
static int (*next_munmap)(word, size_t);
static int (*next_mprotect)(word, size_t, int);
static _Atomic bool has_functions;

__attribute__((constructor)) static void find_functions(void) {
    next_mmap = (__typeof__(next_mmap))find_next("mmap", NULL);
    next_mremap = (__typeof__(next_mremap))find_next("mremap", NULL);
    next_munmap = (__typeof__(next_munmap))find_next("munmap", NULL);
    next_mprotect = (__typeof__(next_mprotect))find_next("mprotect", NULL);
    has_functions = true;
}

// What an allocator maps is counted as it is handed out. The C library's own calls never come here.
INLINED bool is_called_by_program(void) {
    if (!has_functions) find_functions();
    start();
    word caller = (word)__builtin_return_address(0);
    return caller < other_allocator.start || caller >= other_allocator.end;
}

static void offer(enum kind kind, word address, size_t size) {
    (picks_mapping(size) ? send_with_stack : send_message)(kind, address, size);
}

EXPORTED word wrap_mmap(word, size_t, int, int, int, long) __asm__("mmap");
word wrap_mmap(word wanted, size_t size, int protection, int flags, int file, long offset) {
    bool is_told = is_called_by_program();
    word address = next_mmap(wanted, size, protection, flags, file, offset);
    if (!is_told || address == (word)MAP_FAILED) return address;
    if (!(flags & MAP_ANONYMOUS)) {
        if (flags & MAP_FIXED) send_message(UNMAPPED, address, size);
    } else if (protection & PROT_WRITE) {
        offer(MAPPED, address, size);
    } else {
        send_message(RESERVED, address, size);
    }
    return address;
}

EXPORTED word wrap_mmap64(word, size_t, int, int, int, long) __asm__("mmap64") __attribute__((alias("mmap")));

EXPORTED int wrap_munmap(word, size_t) __asm__("munmap");
int wrap_munmap(word address, size_t size) {
    if (is_called_by_program()) send_message(UNMAPPED, address, size);
    return next_munmap(address, size);
}

// Runtimes reserve addresses, and open them as their heap grows.
EXPORTED int wrap_mprotect(word, size_t, int) __asm__("mprotect");
int wrap_mprotect(word address, size_t size, int protection) {
    bool is_told = is_called_by_program();
    int result = next_mprotect(address, size, protection);
    if (!is_told || result != 0) return result;
    if (protection & PROT_WRITE) offer(OPENED, address, size);
    if (protection == PROT_NONE) send_message(CLOSED, address, size);
    return result;
}

EXPORTED word wrap_mremap(word, size_t, size_t, int, word) __asm__("mremap");
word wrap_mremap(word old, size_t old_size, size_t size, int flags, word wanted) {
    bool is_told = is_called_by_program() && !(flags & LEAVES_OLD_MAPPING);
    if (is_told) send_message(REMAPPING, old, old_size);
    word address = next_mremap(old, old_size, size, flags, wanted);
    if (is_told && address == (word)MAP_FAILED) send_message(NOT_MOVED, old, old_size);
    if (is_told && address != (word)MAP_FAILED) offer(REMAPPED, address, size);
    return address;
}

// The kernel and the processor, without the C library.
//
// One build serves glibc and musl, whose functions may be replaced by a sanitizer's, set errno or cancel the thread.

#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#pragma GCC visibility push(hidden)

// An argument or a result, whether that is a pointer or a size.
typedef uintptr_t word;

#define EXPORTED __attribute__((visibility("default")))
#define NOT_INLINED __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// Gives the result, or the negated errno. Arguments that are left out are zero.
#define SYSTEM_CALL(name, ...) system_call(SYS_##name, (const word[6]){__VA_ARGS__})

#if defined(__x86_64__)

// Those that a call preserves, the stack pointer and the instruction pointer, in the order of the kernel's numbers.
enum { REGISTER_COUNT = 8, STACK_POINTER = 2, INSTRUCTION_POINTER = 3 };
#define VDSO_CLOCK "__vdso_clock_gettime"

INLINED long system_call(long number, const word arguments[6]) {
    register word r10 __asm__("r10") = arguments[3];
    register word r8 __asm__("r8") = arguments[4];
    register word r9 __asm__("r9") = arguments[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

INLINED void take_registers(word registers[REGISTER_COUNT]) {
    __asm__ volatile("mov %%rbx, 0(%0)\n mov %%rbp, 8(%0)\n mov %%rsp, 16(%0)\n"
                     "lea 0(%%rip), %%rax\n mov %%rax, 24(%0)\n"
                     "mov %%r12, 32(%0)\n mov %%r13, 40(%0)\n mov %%r14, 48(%0)\n mov %%r15, 56(%0)"
                     :
                     : "c"(registers)
                     : "rax", "memory");
}

INLINED word thread_pointer(void) {
    word pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

#elif defined(__aarch64__)

enum { REGISTER_COUNT = 14, STACK_POINTER = 12, INSTRUCTION_POINTER = 13 };
#define VDSO_CLOCK "__kernel_clock_gettime"

INLINED long system_call(long number, const word arguments[6]) {
    register long x8 __asm__("x8") = number;
    register word x0 __asm__("x0") = arguments[0];
    register word x1 __asm__("x1") = arguments[1];
    register word x2 __asm__("x2") = arguments[2];
    register word x3 __asm__("x3") = arguments[3];
    register word x4 __asm__("x4") = arguments[4];
    register word x5 __asm__("x5") = arguments[5];
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return (long)x0;
}

INLINED void take_registers(word registers[REGISTER_COUNT]) {
    __asm__ volatile("stp x19, x20, [%0]\n stp x21, x22, [%0, 16]\n stp x23, x24, [%0, 32]\n"
                     "stp x25, x26, [%0, 48]\n stp x27, x28, [%0, 64]\n stp x29, x30, [%0, 80]\n"
                     "mov x9, sp\n adr x10, .\n stp x9, x10, [%0, 96]"
                     :
                     : "r"(registers)
                     : "x9", "x10", "memory");
}

INLINED word thread_pointer(void) {
    word pointer;
    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer;
}

#endif

// What follows `prefix` in a text, or NULL if that starts otherwise.
static inline const char *after_prefix(const char *text, const char *prefix) {
    for (; *prefix; text++, prefix++) {
        if (*text != *prefix) return NULL;
    }
    return text;
}

static inline bool is_same_text(const char *one, const char *other) {
    const char *rest = after_prefix(one, other);
    return rest && !*rest;
}

#pragma GCC visibility pop

// The program of the recordings beside it. It needs no C library, so each of its names is in one small file.
// Usage: app [s|w|l]   spin in two processes, wait, or spin with the hot function doing more
#define KEPT __attribute__((noinline, noclone))

enum { NANOSLEEP = 35, FORK = 57, EXIT = 60, WAIT4 = 61, PRCTL = 157, PR_SET_NAME = 15 };

static volatile long sink;
static volatile char pages[24][4096];

static long call(long number, long first, long second) {
    register long fourth __asm__("r10") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(0), "r"(fourth) : "rcx", "r11", "memory");
    return number;
}

static inline __attribute__((always_inline)) void inlined_loop(long turns) {
    for (long turn = 0; turn < turns; turn++)
        sink += turn * turn;
}

KEPT void hot_leaf(long turns) {
    volatile long kept = turns; // A frame, so that frame pointers find the caller.
    inlined_loop(kept);
}

KEPT void cool_leaf(long turns) {
    volatile long kept = turns;
    for (long turn = kept; turn > 0; turn--)
        sink ^= turn;
}

KEPT void middle(long turns) {
    hot_leaf(turns);
    sink++;
}

KEPT void spin(long hot_turns, long cool_turns) {
    middle(hot_turns);
    cool_leaf(cool_turns);
    sink++;
}

KEPT void touch(void) {
    for (int page = 0; page < 24; page++)
        pages[page][0] = 1;
}

KEPT void nap(long milliseconds) {
    long length[2] = {0, milliseconds * 1000000};
    call(NANOSLEEP, (long)length, 0);
}

KEPT void run(char mode) {
    const long turns = 3000000;
    if (mode == 'w') {
        spin(3 * turns, turns);
        nap(60);
        nap(30);
    } else if (call(FORK, 0, 0) == 0) {
        call(PRCTL, PR_SET_NAME, (long)"worker");
        hot_leaf(turns);
    } else {
        touch();
        spin((mode == 'l' ? 9 : 3) * turns, turns);
        call(WAIT4, -1, 0);
    }
    call(EXIT, 0, 0);
}

__asm__(".globl _start\n.type _start, @function\n_start: .cfi_startproc\n.cfi_undefined rip\n"
        "xor %ebp, %ebp\nmov 16(%rsp), %rdi\nmovsbl (%rdi), %edi\ncall run\nhlt\n"
        ".cfi_endproc\n.size _start, . - _start");

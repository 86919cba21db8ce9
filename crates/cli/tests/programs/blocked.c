// Blocks in many ways, below frames of many shapes, on a stack that is full of the remains of earlier calls.
#include <alloca.h>
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
// Keeps a variable on the stack, and the call before it from becoming a jump.
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static const struct timespec moment = {0, 200000};
static volatile int way, size;
static int ends[2];

// It is part of each caller, so that their frames are the first above the C library's.
static inline __attribute__((always_inline)) void block(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    static struct timespec until;
    static char byte;
    switch (way) {
    case 0: nanosleep(&moment, 0); break;
    case 1: poll(0, 0, 1); break;
    case 2: syscall(SYS_nanosleep, &moment, 0); break;
    case 3: KEEP(read(ends[0], &byte, 1)); break;
    case 4:
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += until.tv_nsec < 999000000 ? moment.tv_nsec : 0;
        pthread_mutex_lock(&lock);
        pthread_cond_timedwait(&never, &lock, &until);
        pthread_mutex_unlock(&lock);
    }
}

APART void fixed(void) { char unused[700]; KEEP(unused); block(); KEEP(unused); }
APART void large(void) { char unused[30000]; KEEP(unused); block(); KEEP(unused); }
APART void variable(void) { char unused[size]; KEEP(unused); block(); KEEP(unused); }
APART void aligned(void) { _Alignas(64) char unused[200]; KEEP(unused); block(); KEEP(unused); }
APART void both(void) { _Alignas(64) char fixed[64]; char unused[size]; KEEP(fixed); KEEP(unused); block(); KEEP(unused); }
APART void sometimes(void) { char *unused = size & 64 ? alloca(size) : 0; KEEP(unused); block(); KEEP(unused); }
APART void hands_over(void) { variable(); }

static void (*const volatile shapes[])(void) = {fixed, large, variable, aligned, both, sometimes};

APART void descend(int depth, int shape) {
    char unused[40];
    KEEP(unused);
    if (depth > 0) descend(depth - 1, shape);
    else if (shape == 0) fixed();
    else if (shape == 1) large();
    else if (shape == 2) variable();
    else if (shape == 3) aligned();
    else if (shape == 4) both();
    else if (shape == 5) sometimes();
    else if (shape == 6) hands_over();
    else shapes[size % 6]();
    KEEP(unused);
}

static void *feed(void *nothing) {
    for (;;) { poll(0, 0, 10); KEEP(write(ends[1], "", 1)); }
    return nothing;
}

int main(void) {
    pthread_t feeder;
    unsigned random = 1;
    if (pipe(ends) || pthread_create(&feeder, 0, feed, 0)) return 1;
    for (int turn = 0; turn < 200; turn++) {
        random = random * 1103515245 + 12345;
        way = turn % 50 == 0 ? 3 : turn % 5 == 3 ? 0 : turn % 5;
        size = 1 + (random >> 8) % 2000;
        descend((random >> 20) % 12, (random >> 28) % 8);
    }
}

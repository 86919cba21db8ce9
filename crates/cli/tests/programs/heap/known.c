// Heaps whose figures are known. Each function that allocates is named for what it does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noinline)) static
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(9)))

enum { KIB = 1024, PIECE = 64 * KIB };

// Keeps the compiler from removing a block, and from making the call that gave it a jump.
static void *used(void *block) {
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

FRAME void churn(long bytes) {
    for (long done = 0; done < bytes; done += 200) free(used(malloc(200)));
}

FRAME void leak(long bytes) {
    for (long done = 0; done < bytes; done += 1000) used(malloc(1000));
}

FRAME void hold(long bytes) {
    void **last = NULL;
    for (long done = 0; done < bytes; done += 10000) {
        void **block = used(malloc(10000));
        *block = last;
        last = block;
    }
    while (last) {
        void **block = last;
        last = *block;
        free(block);
    }
}

// With 1,000,000: churns 1 GB, leaks 200 MB, and briefly holds 500 MB more.
static void figures(long unit) {
    churn(500 * unit);
    leak(200 * unit);
    hold(500 * unit);
    churn(500 * unit);
}

// Each allocates two blocks of its size, and frees the first.
#define TWICE(name, allocation) \
    FRAME void name(void) {     \
        free(used(allocation)); \
        used(allocation);       \
    }

static inline __attribute__((always_inline)) void *aligned_by_posix(size_t size) {
    void *block = NULL;
    CHECK(posix_memalign(&block, 256, size) == 0);
    return block;
}

static const char *volatile twelve_letters = "twelve bytes";
static void *volatile nothing;

TWICE(by_malloc, malloc(1001))
TWICE(by_calloc, calloc(501, 2))
TWICE(by_realloc, realloc(nothing, 1003))
TWICE(by_reallocarray, reallocarray(nothing, 251, 4))
TWICE(by_posix_memalign, aligned_by_posix(1005))
TWICE(by_memalign, memalign(128, 1006))
TWICE(by_valloc, valloc(1007))
TWICE(by_aligned_alloc, aligned_alloc(16, 1008))
TWICE(by_strdup, strdup(twelve_letters))

FRAME void *before_growth(void) { return used(malloc(100)); }
FRAME void growth(void *block) { used(realloc(block, 300000)); }
FRAME void *before_failure(void) { return used(malloc(700)); }

FRAME void failure(void *block) {
    volatile size_t too_much = SIZE_MAX / 2;
    CHECK(!used(realloc(block, too_much)));
    CHECK(!used(malloc(too_much)) && !used(calloc(too_much, too_much)));
}

static void kinds(void) {
    void (*const all[])(void) = {by_malloc,   by_calloc, by_realloc,       by_reallocarray, by_posix_memalign,
                                 by_memalign, by_valloc, by_aligned_alloc, by_strdup};
    for (size_t index = 0; index < sizeof all / sizeof *all; index++) all[index]();
    growth(before_growth());
    failure(before_failure());
    errno = EDOM;
    free(used(malloc(100)));
    CHECK(errno == EDOM);
}

static inline __attribute__((always_inline)) char *map(int pieces, int protection) {
    char *pages = mmap(NULL, pieces * PIECE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

FRAME void map_4_and_unmap_1(void) { CHECK(munmap(map(4, PROT_READ | PROT_WRITE) + PIECE, PIECE) == 0); }
FRAME char *reserve_1000(void) { return map(1000, PROT_NONE); }
FRAME char *map_2_to_remap(void) { return map(2, PROT_READ | PROT_WRITE); }
FRAME void remap_to_7(char *pages) { CHECK(mremap(pages, 2 * PIECE, 7 * PIECE, MREMAP_MAYMOVE) != MAP_FAILED); }

FRAME void open_5_and_close_3(char *reserved) {
    CHECK(mprotect(reserved, 4 * PIECE, PROT_READ | PROT_WRITE) == 0);
    CHECK(mprotect(reserved, 5 * PIECE, PROT_READ | PROT_WRITE) == 0);
    CHECK(mprotect(reserved, 3 * PIECE, PROT_NONE) == 0);
}

FRAME void map_6_under_a_file(void) {
    int file = open("/proc/self/exe", O_RDONLY);
    int protection = PROT_READ | PROT_WRITE;
    CHECK(mmap(map(6, protection), 6 * PIECE, protection, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED);
}

static void pages(void) {
    map_4_and_unmap_1();
    open_5_and_close_3(reserve_1000());
    remap_to_7(map_2_to_remap());
    map_6_under_a_file();
}

enum { THREADS = 24, PLACES = 64 };
static void *_Atomic passed_on[PLACES];

// Each block is freed or reallocated by whichever thread comes next, which then often gets its address.
FRAME void swap_blocks(long count) {
    for (long index = 0; index < count; index++) {
        void *other = atomic_exchange(&passed_on[index % PLACES], malloc(100));
        free(index % 3 == 0 ? realloc(other, 2000) : other);
    }
}

static void *work(void *count) {
    swap_blocks((long)count);
    leak(5000);
    return NULL;
}

static void threads(long count) {
    pthread_t all[THREADS];
    for (int index = 0; index < THREADS; index++) CHECK(pthread_create(&all[index], NULL, work, (void *)count) == 0);
    for (int index = 0; index < THREADS; index++) pthread_join(all[index], NULL);
    for (int index = 0; index < PLACES; index++) free(passed_on[index]);
}

static void *outlive_main_thread(void *unused) {
    usleep(20000);
    leak(3000);
    return unused;
}

FRAME void *held_by_parent(void) { return used(malloc(50000)); }
FRAME void leak_of_child(void) { used(malloc(7000)); }
FRAME void held_until_exec(void) { used(malloc(9000)); }

static void forks(void) {
    void *block = held_by_parent();
    for (int child = 0; child < 3; child++) {
        if (fork() != 0) continue;
        free(block);
        leak_of_child();
        _exit(0);
    }
    while (wait(NULL) > 0) continue;
    held_until_exec();
    execl("/proc/self/exe", "known", "orphan", NULL);
}

// The second is loaded where the first was.
static void plugins(char **paths) {
    for (; *paths; paths++) {
        void *plugin = dlopen(*paths, RTLD_NOW);
        CHECK(plugin);
        ((void (*)(void))dlsym(plugin, "enter"))();
        dlclose(plugin);
    }
}

#ifdef __GLIBC__
static ucontext_t caller, coroutine;

FRAME void on_own_stack(void) { used(malloc(11000)); }

// Nothing can be read right above its stack, as a copy of the usual size would.
static void run_coroutine(void) {
    char *stack = map(2, PROT_READ | PROT_WRITE);
    CHECK(mprotect(stack + PIECE, PIECE, PROT_NONE) == 0 && getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = PIECE};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, on_own_stack, 0);
    CHECK(swapcontext(&caller, &coroutine) == 0);
}
#endif

// Says that it is ready, and once there is a file `go`, goes on.
static void serve(void) {
    figures(10000);
    CHECK(close(creat("ready", 0600)) == 0);
    while (access("go", F_OK) != 0) usleep(1000);
    figures(100000);
    puts("done");
    fflush(stdout);
    execlp("echo", "echo", "and so is the next program", NULL);
}

static sigjmp_buf before_calls;

static void jump_back(int signal) { siglongjmp(before_calls, signal); }

// Both calls are safe to leave from a handler, and most of their time is in the profiler's library.
static void jump_out_of_calls(long jumps) {
    static volatile long done;
    signal(SIGALRM, jump_back);
    if (sigsetjmp(before_calls, 1)) done++;
    if (done < jumps) setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
    while (done < jumps) munmap(map(1, PROT_READ | PROT_WRITE), PIECE);
    leak(1000);
}

FRAME void hog(void) {
    for (;;) memset(used(malloc(KIB * KIB)), 1, KIB * KIB);
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    long number = count > 2 ? atol(words[2]) : 0;
    if (!strcmp(mode, "figures")) figures(number);
    if (!strcmp(mode, "churn")) churn(number);
    if (!strcmp(mode, "kinds")) kinds();
    if (!strcmp(mode, "pages")) pages();
    if (!strcmp(mode, "threads")) threads(number);
    if (!strcmp(mode, "forks")) forks();
    if (!strcmp(mode, "plugins")) plugins(words + 2);
#ifdef __GLIBC__
    if (!strcmp(mode, "coroutine")) run_coroutine();
#endif
    if (!strcmp(mode, "jumps")) jump_out_of_calls(number);
    if (!strcmp(mode, "daemon") && daemon(1, 0) == 0) serve();
    if (!strcmp(mode, "hog")) hog();
    if (!strcmp(mode, "serve")) serve();
    if (!strcmp(mode, "killed")) {
        figures(number);
        raise(SIGKILL);
    }
    if (!strcmp(mode, "orphan")) {
        pthread_t thread;
        pthread_create(&thread, NULL, outlive_main_thread, NULL);
        pthread_exit(NULL);
    }
    if (!strcmp(mode, "static-data")) {
        static char table[64 * KIB * KIB];
        memset(used(table), 1, sizeof table);
        leak(2000000);
    }
    return 0;
}

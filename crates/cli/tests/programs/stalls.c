// Programs that stall in known ways. The thread that suffers is called `victim`. Usage: stalls NAME [ARGUMENT]
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// Keeps a function, and its frame during its last call.
#define NAMED __attribute__((noipa))
#define STAY() __asm__ volatile("" ::: "memory")

enum { STALL_MS = 220 };

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER, door = PTHREAD_MUTEX_INITIALIZER;
static sem_t ready;
static int ends[2];
static volatile int is_over;
static const char *argument;

static void check(int is_fine, const char *what) {
    if (!is_fine) {
        perror(what);
        exit(1);
    }
}

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(int milliseconds) {
    for (long long end = now() + milliseconds * 1000000LL; now() < end;)
        for (volatile int turn = 0; turn < 20000; turn++) {}
}

static void stay_on_one_cpu(void) {
    static int cpu = -1;
    cpu_set_t set;
    CPU_ZERO(&set);
    cpu = cpu < 0 ? sched_getcpu() : cpu;
    CPU_SET(cpu, &set);
    check(sched_setaffinity(0, sizeof set, &set) == 0, "sched_setaffinity");
}

struct job {
    const char *name;
    void (*work)(void);
};

// Prints the thread's id, and the nanoseconds that it has lived.
static void *run_job(void *pointer) {
    struct job *job = pointer;
    long long start = now();
    prctl(PR_SET_NAME, job->name);
    job->work();
    dprintf(1, "%s %ld %lld\n", job->name, syscall(SYS_gettid), now() - start);
    return NULL;
}

static pthread_t start(const char *name, void (*work)(void)) {
    struct job *job = malloc(sizeof *job);
    pthread_t thread;
    *job = (struct job){name, work};
    check(pthread_create(&thread, NULL, run_job, job) == 0, "pthread_create");
    return thread;
}

static void finish(pthread_t thread) { pthread_join(thread, NULL); }

NAMED static void want(pthread_mutex_t *mutex) {
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    STAY();
}

NAMED static void want_the_gate(void) { want(&gate); STAY(); }
NAMED static void want_the_door(void) { want(&door); STAY(); }

// The stall is counted from when somebody wants the gate, which the first word of a mutex shows.
NAMED static void hog_the_gate(void) {
    pthread_mutex_lock(&gate);
    sem_post(&ready);
    while (*(volatile int *)&gate < 2) usleep(1000);
    spin(STALL_MS);
    pthread_mutex_unlock(&gate);
    STAY();
}

NAMED static void hold_the_door(void) {
    pthread_mutex_lock(&door);
    sem_post(&ready);
    while (*(volatile int *)&door < 2) usleep(1000);
    want_the_gate();
    pthread_mutex_unlock(&door);
    STAY();
}

static void mutex(void) {
    pthread_t hog = start("hog", hog_the_gate);
    sem_wait(&ready);
    finish(start("victim", want_the_gate));
    finish(hog);
}

static void chain(void) {
    pthread_t hog = start("hog", hog_the_gate);
    sem_wait(&ready);
    pthread_t middle = start("middle", hold_the_door);
    sem_wait(&ready);
    finish(start("victim", want_the_door));
    finish(middle);
    finish(hog);
}

NAMED static void read_the_answer(void) {
    char byte;
    check(read(ends[0], &byte, 1) == 1, "read");
}

NAMED static void poll_for_the_answer(void) {
    check(poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, -1) == 1, "poll");
}

NAMED static void answer_late(void) {
    usleep(STALL_MS * 1000);
    check(write(ends[1], "", 1) == 1, "write");
}

static void await_answer(void (*await)(void)) {
    pthread_t victim = start("victim", await);
    finish(start("writer", answer_late));
    finish(victim);
}

static void through_pipe(void) {
    check(pipe(ends) == 0, "pipe");
    await_answer(read_the_answer);
}

static void through_loopback(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    check(bind(listener, (void *)&address, size) == 0 && listen(listener, 1) == 0, "listen");
    getsockname(listener, (void *)&address, &size);
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    check(connect(ends[1], (void *)&address, size) == 0, "connect");
    ends[0] = accept(listener, NULL, NULL);
    await_answer(poll_for_the_answer);
}

// For a waker that is another program. The question goes to descriptor 3, and the answer comes on standard input.
static void ask_and_read(void) {
    check(write(3, "", 1) == 1, "write");
    read_the_answer();
}

static void ask(void) { finish(start("victim", ask_and_read)); }

static void answer(void) {
    ends[1] = 1;
    check(read(0, &(char){0}, 1) == 1, "read");
    answer_late();
}

NAMED static void read_the_disk(void) {
    enum { SIZE = 8 << 20 };
    int file = open(argument, O_RDONLY | O_DIRECT);
    check(file >= 0 && read(file, aligned_alloc(4096, SIZE), SIZE) > 0, argument);
}

static void disk(void) { finish(start("victim", read_the_disk)); }

NAMED static void hog_the_cpu(void) {
    sem_wait(&ready);
    // Only with privilege, and it is a hog without.
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    spin(STALL_MS);
    is_over = 1;
}

NAMED static void want_the_cpu(void) {
    sem_post(&ready);
    while (!is_over) {}
}

static void busy_cpu(void) {
    stay_on_one_cpu();
    pthread_t hog = start("hog", hog_the_cpu);
    finish(start("victim", want_the_cpu));
    finish(hog);
}

NAMED static void use_the_cpu(void) { spin(600); STAY(); }
static void compute(void) { finish(start("victim", use_the_cpu)); }

NAMED static void long_nap(void) { usleep(argument ? atoi(argument) * 1000 : 300000); STAY(); }

NAMED static void short_naps(void) {
    for (int nap = 0; nap < 500; nap++) usleep(20);
}

// With a length for the long nap, it is the only one.
static void nap_both_ways(void) {
    if (!argument) short_naps();
    long_nap();
    STAY();
}

static void naps(void) { finish(start("victim", nap_both_ways)); }

static int there[2], back[2];

NAMED static void ping(void) {
    char byte = 1;
    while (byte) {
        byte = !is_over;
        check(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1, "ping");
    }
}

NAMED static void pong(void) {
    char byte = 1;
    while (byte) check(read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1, "pong");
}

static void ping_on_one_cpu(void) { stay_on_one_cpu(); ping(); STAY(); }
static void pong_on_one_cpu(void) { stay_on_one_cpu(); pong(); STAY(); }

// The stall of `mutex`, beside two threads that switch all the time.
static void storm(void) {
    check(pipe(there) == 0 && pipe(back) == 0, "pipe");
    pthread_t first = start("ping", ping_on_one_cpu), second = start("pong", pong_on_one_cpu);
    usleep(300000);
    mutex();
    is_over = 1;
    finish(first);
    finish(second);
}

int main(int count, char **words) {
    static const struct job all[] = {
        {"mutex", mutex}, {"chain", chain}, {"pipe", through_pipe}, {"socket", through_loopback},
        {"ask", ask},     {"answer", answer}, {"disk", disk},       {"cpu", busy_cpu},
        {"compute", compute}, {"naps", naps}, {"storm", storm},
    };
    sem_init(&ready, 0, 0);
    argument = words[count > 1 ? 2 : 1];
    for (size_t index = 0; count > 1 && index < sizeof all / sizeof *all; index++) {
        if (strcmp(all[index].name, words[1]) == 0) {
            all[index].work();
            return 0;
        }
    }
    fprintf(stderr, "no such stall\n");
    return 2;
}

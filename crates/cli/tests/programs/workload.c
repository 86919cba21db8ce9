// Workloads whose behaviour is known by construction. Usage: workload NAME [NUMBER...]
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/kvm.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))
#define INLINED static inline __attribute__((always_inline))
#define TIMES(count) for (long turn = 0; turn < (count); turn++)

static volatile unsigned long sink;
static char **arguments;

static long nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static long milliseconds(clockid_t clock) { return nanoseconds(clock) / 1000000; }

// CPU time, so that a busy machine does not change the answer.
#define FOR_CPU_TIME(length) for (long end = milliseconds(CLOCK_THREAD_CPUTIME_ID) + (length); milliseconds(CLOCK_THREAD_CPUTIME_ID) < end;)

INLINED void inlined_loop(void) {
    TIMES(200000) sink += turn * turn; // the hot line
}

KEPT void hot_leaf(long length) { FOR_CPU_TIME(length) inlined_loop(); }
KEPT void cool_leaf(long length) { FOR_CPU_TIME(length) TIMES(200000) sink ^= turn; }
KEPT void middle(long length) { hot_leaf(length); sink++; }
// Three quarters of the time are under `middle`.
KEPT void spin(long length) { middle(length * 3 / 4); cool_leaf(length / 4); sink++; }

KEPT void descend(long depth, long length) {
    volatile char frame[1024];
    frame[0] = 1;
    if (depth % 20 == 0) cool_leaf(5);
    if (depth > 0) descend(depth - 1, length); else hot_leaf(length);
    sink += frame[0];
}

// No snapshot reaches past this frame.
KEPT void huge_frame(long length) {
    volatile char frame[300 << 10];
    frame[0] = 1;
    spin(length);
    sink += frame[0];
}

static void on_signal(int number) { hot_leaf(atol(arguments[2])); sink += number; }
KEPT void interrupted(void) { signal(SIGUSR1, on_signal); raise(SIGUSR1); sink++; }
KEPT void read_clock(long length) { FOR_CPU_TIME(length) TIMES(10000) sink += milliseconds(CLOCK_MONOTONIC); }

KEPT void touch(long pages) {
    char *memory = mmap(0, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
    TIMES(pages) ((volatile char *)memory)[turn * 4096] = 1;
    munmap(memory, pages * 4096);
}

static void fork_storm(long children, long pages) {
    TIMES(children) {
        if (fork() == 0) { if (pages) touch(pages); _exit(0); }
        if (turn >= 8) wait(0);
    }
    while (wait(0) > 0) {}
}

KEPT void compute(void) { FOR_CPU_TIME(300) TIMES(200000) sink += turn; }
KEPT void sleep_once(void) { usleep(600000); sink++; }
KEPT void sleep_often(void) { TIMES(60) usleep(5000); sink++; }

// Prints how many of the sleeps gave up the CPU. Under emulation, some are over before that.
KEPT void count_sleeps(long count) {
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    TIMES(count) usleep(1000);
    getrusage(RUSAGE_THREAD, &after);
    printf("slept %ld\n", after.ru_nvcsw - before.ru_nvcsw);
}

// Prints the nanoseconds that a call took, on a CPU and in all.
#define MEASURED(function)                                                                                             \
    do {                                                                                                               \
        long on_cpu = nanoseconds(CLOCK_THREAD_CPUTIME_ID), elapsed = nanoseconds(CLOCK_MONOTONIC);                    \
        function();                                                                                                    \
        elapsed = nanoseconds(CLOCK_MONOTONIC) - elapsed;                                                              \
        printf(#function " %ld %ld\n", nanoseconds(CLOCK_THREAD_CPUTIME_ID) - on_cpu, elapsed);                        \
    } while (0)

// Takes one page fault under each of the 2^depth stacks that `left` and `right` can make.
static void branch(long depth);
KEPT void left(long depth) { branch(depth); sink++; }
KEPT void right(long depth) { branch(depth); sink--; }
static void branch(long depth) {
    if (depth == 8) usleep(2000); // The recorder keeps up.
    if (depth == 0) { touch(1); return; }
    left(depth - 1);
    right(depth - 1);
}

KEPT long probed(long value) { return sink += value; } // the probed line

static void *spinning_thread(void *length) { prctl(PR_SET_NAME, "worker"); spin((long)length); return 0; }
static void *waiting_thread(void *unused) { pause(); return unused; }
static void *mapping_thread(void *count) { TIMES((long)count) touch(16); return 0; }

static void run_threads(long count, void *(*work)(void *), long argument) {
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    TIMES(count) pthread_create(&threads[turn], &small, work, (void *)argument);
    TIMES(count) pthread_join(threads[turn], 0);
    free(threads);
}

// The main thread's entries in /proc are empty from then on.
static void leave_a_thread_behind(long length) {
    pthread_t thread;
    pthread_create(&thread, 0, spinning_thread, (void *)length);
    pthread_exit(0);
}

static volatile sig_atomic_t is_told;
static void on_told(int number) { is_told = number; }

static long faults_so_far(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

static sem_t has_arrived, may_touch, has_touched;

// Each thread starts the next and ends, so whatever events one has, the last of its relay has too.
static void *relay_thread(void *pages) {
    pthread_t next;
    pthread_detach(pthread_self());
    usleep(500);
    if (!is_told) {
        if (pthread_create(&next, 0, relay_thread, pages)) exit(1);
        return 0;
    }
    sem_post(&has_arrived);
    while (sem_wait(&may_touch)) {}
    touch((long)pages);
    sem_post(&has_touched);
    return 0;
}

// Runs `count` relays until SIGUSR1, and then each touches `pages` pages. Prints the faults of that, and of its whole life.
static void run_relays(long count, long pages) {
    pthread_t first;
    signal(SIGUSR1, on_told);
    if (sem_init(&has_arrived, 0, 0) || sem_init(&may_touch, 0, 0) || sem_init(&has_touched, 0, 0)) exit(1);
    TIMES(count) pthread_create(&first, 0, relay_thread, (void *)pages);
    printf("%ld relays\n", count);
    fflush(stdout);
    TIMES(count) while (sem_wait(&has_arrived)) {}
    long before = faults_so_far();
    TIMES(count) sem_post(&may_touch);
    TIMES(count) while (sem_wait(&has_touched)) {}
    long after = faults_so_far();
    printf("faults %ld %ld\n", after - before, after);
}

// Sends a command through the FIFO `ctl`, and waits for the answer in `ack`.
static void control(const char *command) {
    char answer[5];
    int commands = open("ctl", O_WRONLY), answers = open("ack", O_RDONLY);
    if (write(commands, command, strlen(command)) < 0 || read(answers, answer, sizeof answer) <= 0) exit(1);
    close(commands);
    close(answers);
}

KEPT void outside_window(long length, long pages) { cool_leaf(length); touch(pages); sink++; }
KEPT void inside_window(long length, long pages) { hot_leaf(length); touch(pages); sink++; }

// Does the same work before, in and after a window. Prints the nanoseconds on a CPU inside it, and from end to end.
static void open_window(long length, long pages) {
    // All the code of the window has run once, so that it takes no faults of its own.
    control("ping\n");
    inside_window(1, 1);
    outside_window(length, pages);
    long elapsed = nanoseconds(CLOCK_MONOTONIC);
    control("enable\n");
    long on_cpu = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    inside_window(length, pages);
    on_cpu = nanoseconds(CLOCK_THREAD_CPUTIME_ID) - on_cpu;
    control("disable\n");
    elapsed = nanoseconds(CLOCK_MONOTONIC) - elapsed;
    outside_window(length, pages);
    printf("window %ld %ld\n", on_cpu, elapsed);
}

static int is_asleep(int process) {
    char path[512], status[512];
    int is_each_asleep = 1;
    snprintf(path, sizeof path, "/proc/%d/task", process);
    DIR *threads = opendir(path);
    for (struct dirent *thread; (thread = readdir(threads));) {
        snprintf(path, sizeof path, "/proc/%d/task/%s/stat", process, thread->d_name);
        int file = open(path, O_RDONLY);
        long length = read(file, status, sizeof status - 1);
        close(file);
        if (length <= 0) continue;
        status[length] = 0;
        is_each_asleep &= strrchr(status, ')')[2] == 'S';
    }
    closedir(threads);
    return is_each_asleep;
}

// Gives its parent `count` turns of 25 ms. A turn ends only once the parent has had a CPU for all that became due in it.
static void kill_parent_after_turns(long count) {
    TIMES(count) {
        usleep(25000);
        for (int seen = 0; seen < 2; seen = is_asleep(getppid()) ? seen + 1 : 0) usleep(500);
    }
    kill(getppid(), SIGKILL);
}

static void join_cgroup(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/cgroup.procs", name);
    int file = open(path, O_WRONLY);
    if (write(file, "0", 1) != 1) exit(1);
    close(file);
}

// Prints the nanoseconds of one switch between two processes on one CPU, in two cgroups if those are named.
static void ping_pong(long count, const char *one, const char *other) {
    int there[2], back[2];
    char token = 0;
    cpu_set_t first = {{1}};
    if (pipe(there) || pipe(back) || sched_setaffinity(0, sizeof first, &first)) exit(1);
    int is_child = fork() == 0;
    if (one) join_cgroup(is_child ? other : one);
    if (is_child) {
        TIMES(count + 1) sink += read(there[0], &token, 1) + write(back[1], &token, 1);
        _exit(0);
    }
    long start = 0;
    TIMES(count + 1) {
        sink += write(there[1], &token, 1);
        sink += read(back[0], &token, 1);
        if (turn == 0) start = nanoseconds(CLOCK_MONOTONIC);
    }
    printf("%ld\n", (nanoseconds(CLOCK_MONOTONIC) - start) / 2 / count);
    wait(0);
}

// Another process takes each of `count` signals, and says so before the next is sent.
static void signal_child(long count) {
    int answers[2];
    char token = 0;
    sigset_t one, none;
    sigemptyset(&none);
    sigemptyset(&one);
    sigaddset(&one, SIGUSR2);
    signal(SIGUSR2, on_told);
    if (sigprocmask(SIG_BLOCK, &one, 0) || pipe(answers)) exit(1);
    int child = fork();
    TIMES(count) {
        if (child == 0) sink += sigsuspend(&none), sink += write(answers[1], &token, 1);
        else sink += kill(child, SIGUSR2), sink += read(answers[0], &token, 1);
    }
    if (child) wait(0);
}

// A terminal's reader holds its mutex while it waits for input, here for `length` milliseconds.
static void read_console(long length) {
    char byte;
    int console = open("/dev/console", O_RDONLY | O_NOCTTY);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_told}, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {length / 1000, length % 1000 * 1000}}, 0);
    sink += read(console, &byte, 1);
}

// Runs a command as a container's seccomp profile would.
static void deny_perf_events(char **command) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps});
    execvp(command[0], command);
}

// Each change to a watched file is passed on inside an SRCU section.
static void notify(long count) {
    int file = open("watched", O_WRONLY | O_CREAT, 0600);
    inotify_add_watch(inotify_init(), "watched", IN_MODIFY);
    TIMES(count) sink += write(file, "x", 1);
}

#ifdef __x86_64__
// A virtual machine that leaves its guest `count` times for a port, and as often for CPUID.
static void run_virtual_machine(long count) {
    static unsigned char code[4096] __attribute__((aligned(4096))) = {0x0f, 0xa2, 0xe6, 0x10, 0xeb, 0xfa}; // cpuid; out; jmp
    int machine = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0), cpu = ioctl(machine, KVM_CREATE_VCPU, 0);
    struct kvm_userspace_memory_region memory = {.memory_size = sizeof code, .userspace_addr = (long)code};
    struct kvm_sregs segments;
    if (ioctl(machine, KVM_SET_USER_MEMORY_REGION, &memory) || ioctl(cpu, KVM_GET_SREGS, &segments)) exit(1);
    segments.cs.base = segments.cs.selector = 0;
    if (ioctl(cpu, KVM_SET_SREGS, &segments) || ioctl(cpu, KVM_SET_REGS, &(struct kvm_regs){.rflags = 2})) exit(1);
    TIMES(count) if (ioctl(cpu, KVM_RUN, 0)) exit(1);
}
#endif

// The markers of <sys/sdt.h>, written out.
#define MARKER(name)                                                                                                   \
    __asm__ volatile("1: nop\n.pushsection .note.stapsdt,\"\",\"note\"\n.balign 4\n.4byte 3f-2f,5f-4f,3\n"             \
                     "2: .asciz \"stapsdt\"\n3: .balign 4\n4: .8byte 1b,0,0\n.asciz \"workload\",\"" name "\",\"\"\n" \
                     "5: .balign 4\n.popsection")

int main(int count, char **words) {
    arguments = words;
    long first = count > 2 ? atol(words[2]) : 0, second = count > 3 ? atol(words[3]) : 0;
    struct utsname names;
    char byte = 0;
#define IS(name) (count > 1 && !strcmp(words[1], name))
    if (IS("spin")) spin(first);
    else if (IS("deep")) descend(first, second);
    else if (IS("huge")) huge_frame(first);
    else if (IS("signal")) interrupted();
    else if (IS("clock")) read_clock(first);
    else if (IS("threads")) run_threads(first, spinning_thread, second);
    else if (IS("idle-threads")) run_threads(first, waiting_thread, 0);
    else if (IS("main-leaves")) leave_a_thread_behind(first);
    else if (IS("relays")) run_relays(first, second);
    else if (IS("branches")) branch(first);
    else if (IS("window")) open_window(first, second);
    else if (IS("kill-parent")) { spin(200); touch(first); kill_parent_after_turns(second); }
    else if (IS("named")) { prctl(PR_SET_NAME, words[3]); spin(first); }
    else if (IS("touch")) touch(first);
    else if (IS("forks")) fork_storm(first, second);
    else if (IS("wait")) { MEASURED(compute); MEASURED(sleep_once); MEASURED(sleep_often); }
    else if (IS("crash")) raise(SIGSEGV);
    else if (IS("probed")) TIMES(first) { probed(turn); MARKER("tick"); }
    else if (IS("kill")) { signal(SIGUSR1, on_told); TIMES(first) kill(getpid(), SIGUSR1); }
    else if (IS("sleep")) TIMES(first) usleep(1000);
    else if (IS("count-sleeps")) count_sleeps(first);
    else if (IS("yield")) FOR_CPU_TIME(first) TIMES(100) sched_yield();
    else if (IS("map")) TIMES(first) touch(1);
    else if (IS("map-only")) TIMES(first) munmap(mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    else if (IS("signal-child")) signal_child(first);
    else if (IS("console")) read_console(first);
    else if (IS("contend")) run_threads(4, mapping_thread, first);
    else if (IS("mincore")) TIMES(first) sink += mincore((void *)((long)&byte & -4096), 1, (unsigned char *)&byte);
    else if (IS("uname")) TIMES(first) uname(&names);
    else if (IS("children")) TIMES(first) sink += waitpid(-1, 0, WNOHANG);
    else if (IS("grace")) TIMES(first) syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
    else if (IS("cgroups")) TIMES(first) { mkdir(words[3], 0755); rmdir(words[3]); }
    else if (IS("xattr")) TIMES(first) sink += syscall(463, -1, "/no/path", 0, "user.name", 0, 0x66); // setxattrat
    else if (IS("missing")) TIMES(first) sink += open("/no/such\tfile", O_RDONLY | O_CLOEXEC);
    // Touches pages in each of the cgroups in turn, without giving up its CPU.
    else if (IS("tour")) for (int next = 3; next < count; next++) { join_cgroup(words[next]); touch(first); }
    else if (IS("ping-pong")) ping_pong(first, words[3], count > 4 ? words[4] : 0);
    else if (IS("timed")) { // Prints the nanoseconds of one call of `uname`, which takes and releases one rwsem, or of `kill`.
        long start = nanoseconds(CLOCK_MONOTONIC), self = getpid();
        signal(SIGUSR1, SIG_IGN);
        TIMES(first) sink += second ? kill(self, SIGUSR1) : uname(&names);
        printf("%ld\n", (nanoseconds(CLOCK_MONOTONIC) - start + first / 2) / first);
    }
    else if (IS("notify")) notify(first);
#ifdef __x86_64__
    else if (IS("vm")) run_virtual_machine(first);
#endif
    else if (IS("deny")) deny_perf_events(words + 2);
    else return 2;
    return 0;
}

/* Preloaded into a process, this moves its wall clock by the days written in $FAKE_CLOCK. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    FILE *file = clock == CLOCK_REALTIME ? fopen(getenv("FAKE_CLOCK"), "r") : NULL;
    long days = 0;
    if (file) {
        if (fscanf(file, "%ld", &days) == 1) now->tv_sec += days * 86400;
        fclose(file);
    }
    return result;
}

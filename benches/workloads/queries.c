/* Runs the SQL on its input with SQLite, and prints how long that took in nanoseconds. */
#include <sqlite3.h>
#include <stdio.h>
#include <time.h>

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void) {
    static char text[1 << 16];
    sqlite3 *database;
    if (!fread(text, 1, sizeof text - 1, stdin) || sqlite3_open(":memory:", &database)) return 1;
    long start = now();
    if (sqlite3_exec(database, text, NULL, NULL, NULL)) return fputs(sqlite3_errmsg(database), stderr);
    printf("%ld\n", now() - start);
    return sqlite3_close(database);
}

/* Two threads that live in the C library: formatting, parsing, allocating, matching and sorting. */
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 20000 };

static int compare(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static void *work(void *result) {
    char **words = malloc(WORDS * sizeof *words), text[64];
    regex_t pattern;
    regcomp(&pattern, "[1-4]+\\.(7|8)", REG_EXTENDED);
    for (int round = 0; round < 20; round++) {
        for (int index = 0; index < WORDS; index++) {
            snprintf(text, sizeof text, "%g-%x", index * 7919 % 1009 / 7.0, index);
            *(double *)result += strtod(text, NULL) + regexec(&pattern, text, 0, NULL, 0);
            words[index] = strdup(text);
        }
        qsort(words, WORDS, sizeof *words, compare);
        for (int index = 0; index < WORDS; index++) free(words[index]);
    }
    return result;
}

int main(void) {
    double sums[2] = {0};
    pthread_t other;
    pthread_create(&other, NULL, work, &sums[0]);
    work(&sums[1]);
    return pthread_join(other, NULL);
}

/* pi SEED DARTS: throws darts at a square, and prints how many land within its quarter circle.
 * pi --total: adds up such lines from standard input.
 *
 * The darts are whole numbers from a generator of its own, so every build on every machine counts the same. */

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SIDE (UINT64_C(1) << 31)

/* SplitMix64 */
static uint64_t next_random(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

static int read_number(const char *text, uint64_t *number) {
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno;
}

static int throw_darts(uint64_t seed, uint64_t darts) {
    /* Stirred, or the runs of nearby seeds could overlap. */
    uint64_t stirred = seed, state = next_random(&stirred), hits = 0;
    for (uint64_t dart = 0; dart < darts; dart++) {
        uint64_t bits = next_random(&state), x = bits % SIDE, y = (bits >> 32) % SIDE;
        hits += x * x + y * y < SIDE * SIDE;
    }
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", seed, hits, darts);
    return 0;
}

static int total(void) {
    uint64_t seed, hits, darts, all_hits = 0, all_darts = 0;
    while (scanf("%" SCNu64 " %" SCNu64 " %" SCNu64, &seed, &hits, &darts) == 3) {
        all_hits += hits;
        all_darts += darts;
    }
    if (!feof(stdin) || !all_darts) {
        fputs("pi: standard input must have lines of SEED HITS DARTS\n", stderr);
        return 1;
    }
    printf("pi is about %.6f, by %" PRIu64 " darts\n", 4.0 * (double)all_hits / (double)all_darts, all_darts);
    return 0;
}

int main(int count, char **arguments) {
    uint64_t seed, darts;
    if (count == 2 && !strcmp(arguments[1], "--total"))
        return total();
    if (count == 3 && read_number(arguments[1], &seed) && read_number(arguments[2], &darts))
        return throw_darts(seed, darts);
    fputs("usage: pi SEED DARTS, or pi --total < LINES\n", stderr);
    return 2;
}

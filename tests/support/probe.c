/* A WASI program that shows what it can see, or ends as it is told. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char **environ;

static int copy(FILE *from, FILE *to) {
    for (int byte; from && to && (byte = fgetc(from)) != EOF;)
        fputc(byte, to);
    return !from || !to || fflush(to);
}

int main(int count, char **arguments) {
    const char *what = arguments[1];
    if (!strcmp(what, "show")) {
        for (int at = 0; at < count; at++)
            printf("argument %s\n", arguments[at]);
        for (char **variable = environ; *variable; variable++)
            printf("variable %s\n", *variable);
    } else if (!strcmp(what, "copy")) {
        FILE *from = strcmp(arguments[2], "-") ? fopen(arguments[2], "r") : stdin;
        return copy(from, strcmp(arguments[3], "-") ? fopen(arguments[3], "w") : stdout);
    } else if (!strcmp(what, "take")) {
        size_t size = (size_t)atoi(arguments[2]) << 20;
        volatile char *taken = malloc(size);
        for (size_t at = 0; taken && at < size; at += 4096)
            taken[at] = 1;
        sleep(count > 3 ? atoi(arguments[3]) : 0);
        return taken ? 0 : 12;
    } else if (!strcmp(what, "exit")) {
        return atoi(arguments[2]);
    } else if (!strcmp(what, "divide")) {
        return 100 / atoi(arguments[2]);
    } else if (!strcmp(what, "sleep")) {
        sleep(atoi(arguments[2]));
    } else {
        abort();
    }
    return 0;
}

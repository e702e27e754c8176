/* One source for both builds of a module: squares the number that it is given, once the file that it is told of exists. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef _WIN32
#define SYSTEM "windows"
#else
#define SYSTEM "linux"
#endif

int main(int count, char **arguments) {
    if (count != 4)
        return 2;
    while (access(arguments[3], F_OK) != 0)
        usleep(20000);
    long number = atol(arguments[1]);
    FILE *output = fopen(arguments[2], "wb");
    fprintf(output, "%ld " SYSTEM, number * number);
    return fclose(output);
}

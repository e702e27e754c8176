/* All ranks add up their numbers. In a job's first attempt they go on doing so for argv[1] tenths of a second. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size, total;
    char name[32], network[64] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int own = (rank + 1) * (rank + 1), rounds = argc > 1 && atoi(getenv("IDLEGRID_ATTEMPT")) == 1 ? atoi(argv[1]) : 0;
    for (int round = 0; round <= rounds; round++) {
        MPI_Allreduce(&own, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (round == 0 && rank == 0)
            fprintf(stderr, "all are here\n");
        if (rounds)
            usleep(100000);
    }
    printf("rank %d of %d has %d\n", rank, size, total);

    snprintf(name, sizeof name, "seen.%d", rank);
    FILE *seen = fopen(name, "w");
    if (!seen || readlink("/proc/self/ns/net", network, sizeof network - 1) < 0)
        return 1;
    fprintf(seen, "%s %d", network, access(getenv("HIDDEN") ? getenv("HIDDEN") : "", F_OK) == 0);
    fclose(seen);
    return MPI_Finalize();
}

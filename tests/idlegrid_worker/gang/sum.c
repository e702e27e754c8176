/* Sums each rank's number, in a message too long to be sent eagerly. Rank 2 first does what the argument says. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT 100000
static int own[COUNT], sums[COUNT];

int main(int argc, char **argv) {
    const char *deed = argc > 1 ? argv[1] : "";
    int rank, size, neighbours;
    MPI_Comm node;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    if (rank == 2 && !strcmp(deed, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    if (rank == 2 && !strcmp(deed, "crash")) raise(SIGKILL);
    if (rank == 2 && !strcmp(deed, "leave")) exit(0);
    for (int at = 0; at < COUNT; at++) own[at] = rank + 1;
    do {
        MPI_Allreduce(own, sums, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        printf("%d/%d sum %d node %d\n", rank, size, sums[COUNT - 1], neighbours);
        fflush(stdout);
    } while (!strcmp(deed, "repeat") && !usleep(200000));
    return MPI_Finalize();
}

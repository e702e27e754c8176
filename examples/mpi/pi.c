/* Integrates 4 / (1 + x^2) from 0 to 1. Each rank takes every n-th strip, and an all-reduce adds them up. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    long strips = argc > 1 ? atol(argv[1]) : 10000000;
    double own = 0, pi;
    for (long strip = rank; strip < strips; strip += size) {
        double x = (strip + 0.5) / strips;
        own += 4 / (1 + x * x) / strips;
    }
    MPI_Allreduce(&own, &pi, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d of %d: pi is about %.9f\n", rank, size, pi);

    MPI_Finalize();
    return 0;
}

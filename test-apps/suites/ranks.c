/* An MPI program in which each odd rank leaks 77 bytes. It opens Open MPI itself, and so builds
   without MPI's headers. */
#include "hostile/hip_api.h"
#include <dlfcn.h>

int main(void) {
  void *mpi = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
  REQUIRE(mpi);
  void *world = dlsym(mpi, "ompi_mpi_comm_world");
  int (*init)(int *, char ***) = dlsym(mpi, "MPI_Init");
  int (*get_rank)(void *, int *) = dlsym(mpi, "MPI_Comm_rank");
  int (*barrier)(void *) = dlsym(mpi, "MPI_Barrier");
  int (*finalize)(void) = dlsym(mpi, "MPI_Finalize");

  int rank;
  REQUIRE(init(NULL, NULL) == 0 && get_rank(world, &rank) == 0);
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, rank % 2 * 77);
  REQUIRE(barrier(world) == 0 && finalize() == 0);
}

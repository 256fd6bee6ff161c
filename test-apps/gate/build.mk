# library.cpp is built by its test, in several ways.
APPS += gate/findings gate/blas_user gate/librocblas.so

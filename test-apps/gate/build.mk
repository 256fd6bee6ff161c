# library.cpp is built by its test, in several ways.
APPS += gate/findings gate/blas_user gate/librocblas.so gate/endings gate/sized gate/suite
$(call linked,gate/suite): LINK += -lgtest_main -lgtest

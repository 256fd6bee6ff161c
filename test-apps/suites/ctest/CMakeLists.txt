# Runs three programs of the tensor suite, which lie in the folder $TENSOR.
cmake_minimum_required(VERSION 3.16)
project(suite NONE)
enable_testing()

add_test(NAME keeps_dense COMMAND $ENV{TENSOR}/dense_reshape)
add_test(NAME reshapes_sparse COMMAND $ENV{TENSOR}/sparse_reshape)
add_test(NAME assembles COMMAND $ENV{TENSOR}/assemble_once)

# CTest does not tell a test its name.
get_property(tests DIRECTORY PROPERTY TESTS)
foreach(test IN LISTS tests)
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT HIPLEAK_TEST=${test})
endforeach()

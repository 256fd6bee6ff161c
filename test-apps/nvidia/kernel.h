// A kernel that needs no nvcc.
#pragma once

constexpr char EMPTY_KERNEL[] = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry empty() { ret; }\n";

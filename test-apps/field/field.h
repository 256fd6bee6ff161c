// Definitions common to the field cases.
#pragma once
#include <unistd.h>

#include "common/app.h"
#include "common/quiet_exit.h"

// Stands for the work of one iteration, so that a loop spreads over time as well as over calls.
inline void work() { usleep(5000); }

// Prints the program's own measurement of what the device has not got back.
inline void print_retained(long long free_before) { print_figure("retained_bytes", free_before - free_device_bytes()); }

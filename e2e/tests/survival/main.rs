//! Any HIP program, however it loads HIP and however it ends.

mod faults;
mod hostile;
mod neighbours;
mod no_harm;
mod routes;
mod unnoticed;

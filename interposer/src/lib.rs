//! The preloadable library.

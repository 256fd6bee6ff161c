fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Our exit handler and the routed calls must outlive a `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // glibc takes the loader's lock to register a thread-local's destructor, as parking_lot does at a
    // thread's first wait, and a constructor that calls HIP holds that lock. Without this function,
    // Rust uses a pthread key.
    println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=__cxa_thread_atexit_impl");
}

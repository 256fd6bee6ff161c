//! Tells the user's own code from the system's, ROCm's and installed packages'.
//!
//! It goes by where a file is, not by its name, so that someone who builds rocBLAS or PyTorch sees
//! their own build as their own code.

use std::path::Path;

use hipleak_report::Frame;

const SYSTEM_FOLDERS: &[&str] = &[
    "/lib/",
    "/lib64/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/libexec/",
    "/opt/rocm",
    "/opt/amdgpu",
    "/opt/rh/",
    "/opt/cuda/",
    "/opt/nvidia/",
    "/usr/local/cuda",
    "/usr/local/nvidia/",
];
const PACKAGE_FOLDERS: &[&str] = &["/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3"];
/// For a conda prefix that is not on this machine.
const CONDA_FOLDERS: &[&str] =
    &["/conda/", "/.conda/", "/miniconda", "/anaconda", "/miniforge", "/micromamba/"];
const HEADER_FOLDERS: &[&str] = &["/include/c++/", "/include/hip/", "/lib/gcc/", "/lib/clang/"];
const START_UP_MODULES: &[&str] = &[
    "libc.so",
    "libc-2.",
    "libpthread",
    "ld-linux",
    "ld-2.",
    "libstdc++",
    "libc++.",
    "libasan",
    "libclang_rt.",
];
const RUNTIME_MODULES: &[&str] =
    &["libamdhip64", "libhsa-runtime", "libcuda.so", "libcudart", "libgomp", "libomp."];
const INTERPRETER_MODULES: &[&str] = &["libpython3", "_ctypes.", "libffi.", "libffi-", "_cffi_backend."];

fn base_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

fn contains_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

pub fn is_library_module(path: &Path) -> bool {
    let text = path.to_string_lossy();
    starts_with_any(&text, SYSTEM_FOLDERS)
        || contains_any(&text, PACKAGE_FOLDERS)
        || starts_threads(path)
        || starts_with_any(base_name(path), RUNTIME_MODULES)
        || is_interpreter_module(path)
        || is_in_conda_folder(path, "lib")
}

fn is_in_conda_folder(path: &Path, folder: &str) -> bool {
    let mut prefixes =
        path.ancestors().filter(|ancestor| ancestor.ends_with(folder)).filter_map(Path::parent);
    prefixes.any(|prefix| {
        contains_any(&format!("{}/", prefix.display()), CONDA_FOLDERS) || prefix.join("conda-meta").is_dir()
    })
}

/// Whether a frame in the user's own module is a library's header code.
pub fn is_library_code(frame: &Frame) -> bool {
    let in_header = |file: &str| {
        starts_with_any(file, &["/usr/include/", "/opt/rocm", "/opt/cuda/", "/usr/local/cuda", "/rustc/"])
            || contains_any(file, HEADER_FOLDERS)
            || contains_any(file, PACKAGE_FOLDERS)
            || is_in_conda_folder(Path::new(file), "include")
    };
    frame.file.as_deref().is_some_and(in_header)
        || is_thread_glue(frame)
        || is_hip_overload(frame)
        || frame.function.as_deref() == Some("_start")
}

/// Makes it a library's, for a reason that release 0.1 did not know.
pub fn disown(frame: &mut Frame) {
    frame.was_own |= !frame.library;
    frame.library = true;
}

pub fn is_library_script(file: &str) -> bool {
    contains_any(file, PACKAGE_FOLDERS) || file.starts_with("<frozen ")
}

/// Whether a module's frames are the outermost of a program or a thread.
pub fn starts_threads(module: &Path) -> bool {
    starts_with_any(base_name(module), START_UP_MODULES)
}

/// Whether the C library or the GPU runtime itself seems to have called HIP.
pub fn has_lost_its_caller(stack: &[Frame]) -> bool {
    let module = stack.first().and_then(|frame| frame.module.as_deref());
    let calls_back =
        |module: &Path| starts_threads(module) || starts_with_any(base_name(module), RUNTIME_MODULES);
    module.map(Path::new).is_some_and(calls_back)
}

/// The C++ library's templates, such as those between a `std::thread` and its function.
pub fn is_thread_glue(frame: &Frame) -> bool {
    frame.function.as_deref().is_some_and(|name| starts_with_any(name, &["std::", "__gnu_cxx::"]))
        || frame.file.as_deref().is_some_and(|file| file.contains("/include/c++/"))
}

/// What lies between the code that wants a thread and `pthread_create`.
pub fn starts_a_thread(frame: &Frame) -> bool {
    is_thread_glue(frame) || frame.module.as_deref().is_some_and(|module| starts_threads(Path::new(module)))
}

/// HIP's C++ overloads, such as `hipMalloc<T>`, and our header's functions. To the user, they are the call.
pub fn is_hip_overload(frame: &Frame) -> bool {
    let Some(rest) = frame.function.as_deref().and_then(|name| name.strip_prefix("hip")) else {
        return false;
    };
    match frame.file.as_deref() {
        _ if rest.starts_with("leak_block_") => true,
        Some(file) => file.contains("/hip/") && file.ends_with("/hip_runtime_api.h"),
        None => starts_with_any(rest, &["Malloc", "HostMalloc", "HostAlloc"]) && frame.signature.is_some(),
    }
}

/// CPython's own native frames, and those of the foreign function interfaces.
pub fn is_interpreter(frame: &Frame) -> bool {
    frame.module.as_deref().is_some_and(|module| is_interpreter_module(Path::new(module)))
}

/// Whether a module holds nothing but the interpreter, its standard extensions, or a foreign function interface.
pub fn is_interpreter_module(path: &Path) -> bool {
    let name = base_name(path);
    let version = name.strip_prefix("python").map(|rest| rest.trim_end_matches(['d', 'm', 't']));
    version.is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
        || starts_with_any(name, INTERPRETER_MODULES)
        || path.parent().is_some_and(|folder| folder.ends_with("lib-dynload"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn installed_code_is_a_library_and_the_users_build_of_it_is_not() {
        let prefix = tempfile::tempdir().unwrap();
        std::fs::create_dir(prefix.path().join("conda-meta")).unwrap();
        assert!(is_library_module(&prefix.path().join("lib/librocblas.so.4")));
        assert!(!is_library_module(&prefix.path().join("work/app")));
        for path in [
            "/opt/rocm-6.3.3/lib/librocblas.so.4",
            "/usr/lib/x86_64-linux-gnu/librocblas.so.0",
            "/home/a/venv/lib/python3.12/site-packages/torch/lib/libc10_hip.so",
            "/home/a/miniforge3/envs/gpu/lib/libMIOpen.so.1",
            "/usr/bin/python3.11",
        ] {
            assert!(is_library_module(Path::new(path)), "{path}");
        }
        for path in ["/home/a/rocBLAS/build/lib/librocblas.so.4", "/usr/local/bin/app", "/src/python_tests"] {
            assert!(!is_library_module(Path::new(path)), "{path}");
        }
    }
}

//! libc's ways to start a program. It calls its own `execve` directly, so each needs a hook.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering;

use super::program::Program;
use super::{exec_followed, followed_shell_command, start_followed};
use crate::entry::interpose::interpose;

type Text = *const c_char;
type List = *const Text;
type Opaque = *const c_void;

/// A null is left for libc to refuse.
unsafe fn text<'a>(pointer: Text) -> &'a CStr {
    // SAFETY: the caller vouches for the string.
    if pointer.is_null() { c"" } else { unsafe { CStr::from_ptr(pointer) } }
}

interpose! {
    fn execve(path: Text, arguments: List, asked: List) -> c_int {
        exec_followed(Program::Path(text(path)), asked, |ours| next::execve(path, arguments, ours.unwrap_or(asked)))
    }
    fn execvpe(name: Text, arguments: List, asked: List) -> c_int {
        let program = Program::Searched(text(name));
        exec_followed(program, asked, |ours| next::execvpe(name, arguments, ours.unwrap_or(asked)))
    }
    fn execv(path: Text, arguments: List) -> c_int {
        exec_path(path, arguments)
    }
    fn execvp(name: Text, arguments: List) -> c_int {
        exec_searched(name, arguments)
    }
    fn fexecve(file: c_int, arguments: List, asked: List) -> c_int {
        exec_followed(Program::At(file, c""), asked, |ours| next::fexecve(file, arguments, ours.unwrap_or(asked)))
    }
    fn execveat(folder: c_int, path: Text, arguments: List, asked: List, flags: c_int) -> c_int {
        exec_followed(Program::At(folder, text(path)), asked, |ours| {
            let environment = ours.unwrap_or(asked);
            // glibc has it only since 2.34.
            match NEXT.execveat.load(Ordering::Relaxed).is_null() {
                true => libc::syscall(libc::SYS_execveat, folder, path, arguments, environment, flags) as c_int,
                false => next::execveat(folder, path, arguments, environment, flags),
            }
        })
    }
    fn posix_spawn(pid: Opaque, path: Text, actions: Opaque, settings: Opaque, arguments: List, asked: List) -> c_int {
        start_followed(Program::Path(text(path)), asked, |ours| {
            next::posix_spawn(pid, path, actions, settings, arguments, ours.unwrap_or(asked))
        })
    }
    fn posix_spawnp(pid: Opaque, name: Text, actions: Opaque, settings: Opaque, arguments: List, asked: List) -> c_int {
        start_followed(Program::Searched(text(name)), asked, |ours| {
            next::posix_spawnp(pid, name, actions, settings, arguments, ours.unwrap_or(asked))
        })
    }
    fn system(command: Text) -> c_int {
        let ours = command.as_ref().and_then(|_| followed_shell_command(text(command)));
        next::system(ours.as_deref().map_or(command, CStr::as_ptr))
    }
    fn popen(command: Text, mode: Text) -> *mut libc::FILE {
        let ours = command.as_ref().and_then(|_| followed_shell_command(text(command)));
        next::popen(ours.as_deref().map_or(command, CStr::as_ptr), mode)
    }
}

unsafe extern "C" fn exec_path(path: Text, arguments: List) -> c_int {
    // SAFETY: the arguments are those of `execv`.
    unsafe {
        exec_followed(Program::Path(text(path)), libc::environ.cast(), |ours| match ours {
            Some(environment) => next::execve(path, arguments, environment),
            None => next::execv(path, arguments),
        })
    }
}

unsafe extern "C" fn exec_searched(name: Text, arguments: List) -> c_int {
    // SAFETY: the arguments are those of `execvp`.
    unsafe {
        exec_followed(Program::Searched(text(name)), libc::environ.cast(), |ours| match ours {
            Some(environment) => next::execvpe(name, arguments, environment),
            None => next::execvp(name, arguments),
        })
    }
}

unsafe extern "C" fn exec_with_environment_last(path: Text, arguments: List) -> c_int {
    // SAFETY: the environment of `execle` follows the null that ends its arguments.
    unsafe {
        let count = (0..).take_while(|&index| !(*arguments.add(index)).is_null()).count();
        let asked: List = (*arguments.add(count + 1)).cast();
        exec_followed(Program::Path(text(path)), asked, |ours| {
            next::execve(path, arguments, ours.unwrap_or(asked))
        })
    }
}

/// Rust cannot define a variadic function. So these put the five arguments that came in registers
/// right below those on the stack, in the place of the return address, which makes them one list.
macro_rules! interpose_variadic {
    ($($name:ident => $with_list:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() -> c_int {
            naked_asm!(
                ".cfi_startproc",
                "sub rsp, 40",
                ".cfi_adjust_cfa_offset 40",
                "mov rax, [rsp + 40]",
                "mov [rsp], rax",
                ".cfi_offset rip, -48",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx",
                "mov [rsp + 32], r8",
                "mov [rsp + 40], r9",
                "lea rsi, [rsp + 8]",
                "call {with_list}",
                "mov rcx, [rsp]",
                "mov [rsp + 40], rcx",
                ".cfi_offset rip, -8",
                "add rsp, 40",
                ".cfi_adjust_cfa_offset -40",
                "ret",
                ".cfi_endproc",
                with_list = sym $with_list,
            )
        }
    )*};
}

interpose_variadic! {
    execl => exec_path;
    execlp => exec_searched;
    execle => exec_with_environment_last;
}

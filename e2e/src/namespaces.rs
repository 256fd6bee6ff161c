//! Private namespaces, in which a test may mount file systems or be PID 1.

use crate::paths::skip;
use crate::program::Program;

/// `unshare FLAGS`, to be followed by a command. Where neither the user nor a new user namespace
/// may do that, it is a [`skip`].
pub fn unshare(flags: &[&str]) -> Option<Program> {
    let ways = [Program::new("unshare"), Program::new("unshare").arg("--map-root-user")];
    let allowed = ways
        .map(|way| way.args(flags))
        .into_iter()
        .find(|way| way.clone().arg("true").bare().status.success());
    if allowed.is_none() {
        skip("this user may not make namespaces");
    }
    allowed
}

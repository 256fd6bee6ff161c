//! LeakSanitizer's patterns: a substring, in which `*` is any run and `^` and `$` anchor.

/// Like LeakSanitizer, this takes the first place where each part fits and never goes back, so
/// `a$` does not match `aba`, and it ignores whatever follows a `$`.
pub fn matches(pattern: &str, text: &str) -> bool {
    let (from_start, pattern) = pattern.strip_prefix('^').map_or((false, pattern), |rest| (true, rest));
    let (to_end, pattern) = pattern.split_once('$').map_or((false, pattern), |(before, _)| (true, before));
    let mut rest = text;
    for (index, part) in pattern.split('*').enumerate() {
        match rest.find(part) {
            Some(at) if at == 0 || index > 0 || !from_start => rest = &rest[at + part.len()..],
            _ => return false,
        }
    }
    !text.is_empty() && (!to_end || rest.is_empty() || pattern.ends_with('*'))
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn patterns_match_as_in_leak_sanitizer() {
        for pattern in ["l.c", "/src", "^/src", "^/src/l.c$", "*", "^*l.c", "src*$", "l.c$x", "^"] {
            assert!(matches(pattern, "/src/l.c"), "{pattern}");
        }
        for pattern in ["^l.c", "l.c:3", "L.c", "l?c", "s.c", "src$", "c$", "s*c$", "l*src", "$", "/^src"] {
            assert!(!matches(pattern, "/src/l.c"), "{pattern}");
        }
        assert!(!matches("*", ""));
    }
}

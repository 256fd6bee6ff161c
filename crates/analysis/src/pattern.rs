//! LeakSanitizer's patterns: a substring, in which `*` is any run and `^` and `$` anchor.

/// Like LeakSanitizer, this takes the first place where each part fits and never goes back, so
/// `a$` does not match `aba`, and it ignores whatever follows a `$`.
pub fn matches(pattern: &str, text: &str) -> bool {
    let (from_start, pattern) = pattern.strip_prefix('^').map_or((false, pattern), |rest| (true, rest));
    let mut plain_start = pattern.bytes().take_while(|byte| !matches!(byte, b'*' | b'$'));
    let mut text_start = text.bytes();
    if from_start && !plain_start.all(|byte| text_start.next() == Some(byte)) {
        return false;
    }
    let (to_end, pattern) = pattern.split_once('$').map_or((false, pattern), |(before, _)| (true, before));
    let rest = pattern.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| !text.is_empty() && (!to_end || rest.is_empty() || pattern.ends_with('*')))
}

/// The pieces that a text must have for the pattern to match it.
pub fn literal_parts(pattern: &str) -> impl Iterator<Item = &str> {
    let body = pattern.strip_prefix('^').unwrap_or(pattern).split('$').next().unwrap_or_default();
    body.split('*').filter(|part| !part.is_empty())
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

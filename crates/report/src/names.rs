//! Function names: readable ones for people, and stable ones for a finding's `id`.

use cpp_demangle::{DemangleOptions, Symbol};

/// A symbol, demangled.
pub struct Name {
    /// With its scope and template arguments, and without its parameters.
    pub function: String,
    /// With its parameters too, where the symbol has them.
    pub signature: Option<String>,
    /// See [`crate::Frame::internal`].
    pub internal: bool,
}

impl Name {
    pub fn parse(symbol: &str) -> Name {
        if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
            return Name { function: format!("{rust:#}"), signature: None, internal: false };
        }
        let symbol = stem(symbol);
        if let Some(target) = target_of_thunk(symbol) {
            return Name::parse(&target);
        }
        Name::demangle(symbol).unwrap_or(Name {
            function: symbol.to_owned(),
            signature: None,
            internal: false,
        })
    }

    fn demangle(mangled: &str) -> Option<Name> {
        let symbol = Symbol::new(mangled.starts_with("_Z").then_some(mangled)?).ok()?;
        let options = DemangleOptions::new().no_return_type();
        let signature = symbol.demangle_with_options(&options).ok()?;
        let function = symbol.demangle_with_options(&options.no_params()).ok()?;
        let function = without_qualifiers(&function).to_owned();
        let plain = without_brackets(&function);
        let last = last_part(&plain);
        let internal = mangled.starts_with("_ZZ")
            || mangled.contains(&format!("L{}{last}", last.len()))
            || ["(anonymous namespace)", "{lambda", "{unnamed", "$_", ")::", "<main::"]
                .iter()
                .any(|mark| signature.contains(mark));
        Some(Name { function, signature: Some(signature), internal })
    }

    /// Whether `symbol` names the same function as the unqualified `bare`.
    pub fn is_fuller(symbol: &str, bare: &str) -> bool {
        stable(&Name::parse(symbol).function, true) == stable(bare, true)
    }
}

/// An optimiser may compile a virtual function into the thunk that adjusts `this` for it. A thunk's
/// symbol has one offset, or two for a virtual base, before the function's.
fn target_of_thunk(symbol: &str) -> Option<String> {
    let fixed = symbol.strip_prefix("_ZTh").map(|rest| (rest, 1));
    let (rest, offsets) = fixed.or_else(|| Some((symbol.strip_prefix("_ZTv")?, 2)))?;
    Some(format!("_Z{}", rest.splitn(offsets + 1, '_').nth(offsets).filter(|name| !name.starts_with('T'))?))
}

/// No C or mangled name has a dot, so what follows marks a compiler's clone: `.constprop.0`,
/// `.isra.0`, `.part.0`, `.cold`, `.llvm.123`. An `@` starts a symbol version.
pub fn stem(symbol: &str) -> &str {
    let is_symbol = !symbol.contains(['<', ' ']);
    symbol.split(['.', '@']).next().filter(|stem| is_symbol && !stem.is_empty()).unwrap_or(symbol)
}

/// The part of a C++ name that every compiler and optimisation level agrees on: no template
/// arguments, parameters or ABI tags, and for an `internal` function no scope.
pub fn stable(function: &str, internal: bool) -> String {
    let plain = without_brackets(function);
    if internal { last_part(&plain).to_owned() } else { plain }
}

/// The demangler leaves them on a member of a local class, even where it leaves out parameters.
fn without_qualifiers(function: &str) -> &str {
    [" &&", " &", " volatile", " const"]
        .iter()
        .fold(function, |name, end| name.strip_suffix(end).unwrap_or(name))
}

fn last_part(plain: &str) -> &str {
    plain.rsplit("::").next().unwrap_or(plain)
}

/// Leaves out all that is in brackets, but not the brackets that spell an operator.
fn without_brackets(function: &str) -> String {
    const OPERATORS: [&str; 13] =
        ["()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"];
    let (mut plain, mut depth, mut rest) = (String::new(), 0usize, function);
    while let Some(next) = rest.chars().next() {
        let operator = rest.strip_prefix("operator").and_then(|after| {
            OPERATORS.iter().find(|sign| after.starts_with(**sign)).map(|sign| "operator".len() + sign.len())
        });
        let (token, after) = rest.split_at(operator.unwrap_or(next.len_utf8()));
        match token {
            "<" | "(" | "[" | "{" => depth += 1,
            ">" | ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ if depth == 0 && token != " " => plain += token,
            _ => {}
        }
        rest = after;
    }
    plain
}

/// A name short enough to read: long template arguments become `<…>`.
pub fn brief(function: &str) -> String {
    const READABLE: usize = 60;
    let function = short_lambda(&function.replace("(anonymous namespace)::", ""));
    if function.len() <= READABLE || function.contains("operator<") || function.contains("operator>") {
        return function;
    }
    let (mut brief, mut depth) = (String::new(), 0usize);
    for character in function.chars() {
        match character {
            '<' => {
                brief += if depth == 0 { "<…>" } else { "" };
                depth += 1;
            }
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => brief.push(character),
            _ => {}
        }
    }
    brief
}

/// From `main::{lambda(int)#1}::operator()` to `main::{lambda#1}`.
fn short_lambda(function: &str) -> String {
    let shorten = || {
        let (scope, lambda) = function.strip_suffix("}::operator()")?.rsplit_once("{lambda(")?;
        Some(format!("{scope}{{lambda#{}}}", lambda.rsplit_once(")#")?.1))
    };
    shorten().unwrap_or_else(|| function.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stable_name(symbol: &str) -> String {
        let name = Name::parse(symbol);
        stable(&name.function, name.internal)
    }

    #[test]
    fn every_spelling_of_a_function_has_one_stable_name() {
        let spellings: [(&str, &[&str]); 8] = [
            ("grow", &["grow", "grow.part.0", "_ZL4growm.constprop.0.isra.0", "_ZN2nsL4growEm", "grow<int>"]),
            ("grow", &["_ZN12_GLOBAL__N_15Cache4growEv", "grow.cold", "grow@@V1"]),
            (
                "ns::Cache::grow",
                &["_ZN2ns5Cache4growEv", "_ZN2ns5CacheIiE4growEm.cold", "_ZN2ns5Cache4growB5cxx11Ev"],
            ),
            ("Cache::Cache", &["_ZN5CacheC1Ev", "_ZN5CacheC2Ev", "_ZN5CacheC4Ev"]),
            (
                "operator()",
                &["operator()", "_ZZ4mainENKUlvE0_clEv", "_ZZ4mainENK3$_1clEv", "operator()<int>"],
            ),
            (
                "each",
                &[
                    "each<main()::<lambda()> >",
                    "_ZN2ns4eachIZ4mainEUlvE_EEvT_",
                    "_ZN2ns4eachIZ4mainE3$_0EEvT_",
                ],
            ),
            ("Disk::go", &["_ZN4Disk2goEv", "_ZThn16_N4Disk2goEv", "_ZTv0_n24_N4Disk2goEv"]),
            ("Log::operator<<", &["_ZN3LoglsEi", "_ZN3LoglsIiEEvT_"]),
        ];
        for (expected, symbols) in spellings {
            for symbol in symbols {
                assert_eq!(stable_name(symbol), expected, "{symbol}");
            }
        }
    }

    #[test]
    fn a_lambda_is_shown_by_its_number() {
        assert_eq!(brief(&Name::parse("_ZZ4mainENKUlPKcPvE_clES0_S1_").function), "main::{lambda#1}");
    }

    #[test]
    fn a_function_keeps_its_parameters_apart() {
        let name = Name::parse("_ZN2ns5CacheIiE4growEm");
        assert_eq!(name.function, "ns::Cache<int>::grow");
        assert_eq!(name.signature.as_deref(), Some("ns::Cache<int>::grow(unsigned long)"));
        assert_eq!(Name::parse("_ZN3app6upload17h0123456789abcdefE").function, "app::upload");
    }
}

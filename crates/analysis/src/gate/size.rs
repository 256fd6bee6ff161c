//! Sizes as users type them.

use anyhow::{Context, Result};

/// Reads `4096`, `512KiB`, `2G` or `1.5 gb`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64> {
    parse(&text.trim().to_ascii_lowercase())
        .with_context(|| format!("{text:?} is not a size; write it like 4096, 512KiB or 1.5G"))
}

fn parse(text: &str) -> Option<u64> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !matches!(c, '0'..='9' | '.')).unwrap_or(text.len()));
    let shift = match unit.trim_start() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // There is no fraction of a byte, and `1.024` may have meant 1024.
    if shift == 0 && !fraction.is_empty() {
        return None;
    }
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(1 << shift)? / scale).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn units_are_powers_of_1024() {
        let sizes = [("0", 0), ("7B", 7), ("512KiB", 512 << 10), ("2G", 2 << 30), (" 1.5 mb ", 3 << 19)];
        for (text, bytes) in sizes {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        assert_eq!(parse_size("18446744073709551615").unwrap(), u64::MAX);
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "G", "-1", "1.024", "1,5G", "1.2.3K", "2X", "1e3", "16777216T", "."] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}

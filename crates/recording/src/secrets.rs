//! Takes passwords and tokens out of users' text, since recordings and reports get uploaded.
//!
//! A secret is told by its name (`--api-key X`, `HF_TOKEN=X`), its place (a URL's credentials) or
//! its shape (`ghp_…`).

use std::ops::Range;

/// What stands in a secret's place. A shell needs no quotes around it.
pub const HIDDEN: &str = "REDACTED";

/// A name with a word that ends so is a secret's, as in `PGPASSWORD` or `SECRET_KEY_BASE`.
const ANYWHERE: &str = "password passwords passwd passphrase secret secrets credential credentials apikey \
    accesskey secretkey privatekey accountkey authkey authtoken accesstoken apitoken authtokens accesstokens \
    apitokens apikeys encryptionkey signingkey passcode connectionstring";
/// These have other meanings too, as in `--token-budget`, and count only as a name's last word.
const AT_THE_END: &str =
    "key keys pass pwd pw pat auth authorization cookie bearer jwt sig signature creds webhook";
/// A name that starts so is a switch, a number or a word of a language model's.
const HARMLESS_BEFORE: &str = "no max min num n per eos bos pad unk sep cls mask stop start end special \
    sort cache input output text label public";
/// A name that ends so says where a secret is, and not what it is.
const HARMLESS_AFTER: &str = "file path dir name stdin env type length";
const TOKEN_PREFIXES: &str = "hf_ sk- sk_live_ sk_test_ rk_live_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- \
    glrt- gldt- glcbt- xoxb- xoxp- xoxa- xoxr- xoxs- xapp- AKIA ASIA AIza ya29. eyJ nvapi- pypi- npm_ \
    dckr_pat_ gsk_ r8_ xai- wandb_v1_ dapi hvs.";
const WEBHOOKS: [&str; 2] = ["hooks.slack.com/services/", "discord.com/api/webhooks/"];
/// A name and its value follow these with no sign between them.
const SETTERS: [&str; 4] = [" set ", "setenv ", "-env ", "-genv "];
/// In the rest of such a command, the option gives a password, and a long run of digits and letters is a key.
const LOGINS: [(&str, &str); 3] = [
    (
        "-p",
        "login sshpass mysql mysqladmin mysqldump mysqlimport mariadb mariadb-admin mariadb-dump mongo mongosh \
        mongodump mongorestore mongoexport mongoimport 7z 7za 7zz rar unrar",
    ),
    ("-a", "redis-cli valkey-cli"),
    ("-P", "zip unzip sqlcmd ipmitool mosquitto_pub mosquitto_sub"),
];
const MIN_KEY_BYTES: usize = 32;
const MIN_TOKEN_BYTES: usize = 16;
/// No longer stretch is searched for the end of a URL's credentials, so that time stays linear.
const MAX_CREDENTIAL_BYTES: usize = 2048;

/// How far the value of an assignment goes.
#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// One argument. In `--password=a b`, all of the rest is the value.
    Argument,
    /// Text that a shell may split.
    Script,
    /// In `token = next(tokens)` nothing is secret, so only literals are values.
    SourceCode,
}

pub fn scrub_command(words: &[String]) -> Vec<String> {
    let (mut scrubbed, mut previous, mut is_list) = (Vec::new(), "", false);
    let (mut is_named_apart, mut login) = (false, None);
    for word in words {
        let option = previous.strip_prefix('-').filter(|name| name.bytes().all(is_name_byte));
        let is_value = option.is_some_and(|name| takes_secret(name, word)) && !word.starts_with("--")
            || is_named_apart && !word.starts_with('-')
            || login.is_some_and(|option| previous == option && !word.starts_with("--") || is_bare_key(word));
        let joined_option = login.filter(|&option| word.starts_with(option) && word != option);
        login = password_option_of(word).or(login.filter(|_| !is_value && joined_option.is_none()));
        // As in `mpiexec -genv HF_TOKEN X`.
        is_named_apart = option.is_some_and(|name| name.ends_with("env"))
            && word.bytes().all(is_name_byte)
            && is_secret_name(word);
        is_list = is_value && previous.ends_with("keys") || is_list && !word.starts_with('-');
        let is_script = option.is_some_and(|name| name.len() <= 4 && name.ends_with('c'));
        scrubbed.push(match joined_option {
            _ if is_value || is_list => HIDDEN.to_owned(),
            Some(option) => [option, HIDDEN].concat(),
            None => scrub(word, if is_script { Syntax::Script } else { Syntax::Argument }),
        });
        previous = word;
    }
    scrubbed
}

/// For a label, a test's name or a sentence.
pub fn scrub_text(text: &str) -> String {
    scrub(text, Syntax::Script)
}

pub fn scrub_source_line(line: &str) -> String {
    scrub(line, Syntax::SourceCode)
}

fn scrub(text: &str, syntax: Syntax) -> String {
    let (bytes, mut scrubbed) = (text.as_bytes(), String::new());
    let (mut copied, mut at, mut login) = (0, 0, None);
    while at < bytes.len() {
        let end = at + run_of(&bytes[at..], is_name_byte);
        if end == at {
            let ends_line = bytes[at] == b'\n' && !bytes[..at].ends_with(b"\\");
            login = login.filter(|_| !(ends_line || b";&|".contains(&bytes[at])));
            at += 1;
            continue;
        }
        let secret = (login.and_then(|option| password_of_option(text, at..end, option)))
            .or_else(|| token_in(text, at..end))
            .or_else(|| private_key_at(text, at))
            .or_else(|| credentials_after(bytes, end))
            .or_else(|| password_before_host(text, at..end))
            .or_else(|| webhook_after(text, at..end))
            .or_else(|| value_of(text, at..end, syntax))
            .or_else(|| (login.is_some() && is_bare_key(&text[at..end])).then_some(at..end));
        login = password_option_of(&text[at..end]).or(login.filter(|_| secret.is_none()));
        at = end;
        if let Some(secret) = secret.filter(|secret| !secret.is_empty()) {
            scrubbed.extend([&text[copied..secret.start], HIDDEN]);
            (copied, at) = (secret.end, secret.end);
        }
    }
    scrubbed + &text[copied..]
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

fn is_quote(byte: u8) -> bool {
    b"'\"".contains(&byte)
}

fn run_of(bytes: &[u8], fits: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|&&byte| fits(byte)).count()
}

/// A token goes on with random text, which `hf_home_of_my_models` does not.
fn token_in(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    let is_random = |rest: &str| {
        let has = |class: fn(&u8) -> bool| rest.as_bytes().iter().any(class);
        rest.split(['_', '-', '.']).any(|part| part.len() >= MIN_TOKEN_BYTES)
            || rest.len() >= MIN_TOKEN_BYTES && has(u8::is_ascii_uppercase) && has(u8::is_ascii_digit)
    };
    let starts = name.clone().filter(|&at| at == name.start || b"-_.".contains(&text.as_bytes()[at - 1]));
    let after_prefix = |at: usize| {
        let rest = TOKEN_PREFIXES.split(' ').find_map(|prefix| text[at..name.end].strip_prefix(prefix))?;
        Some((at, rest))
    };
    let (start, rest) = starts.filter_map(after_prefix).next()?;
    is_random(rest).then_some(start..name.end)
}

fn private_key_at(text: &str, at: usize) -> Option<Range<usize>> {
    let block = text[at..].strip_prefix("-----BEGIN ")?;
    Some(at..block.find("-----END ").map_or(text.len(), |end| text.len() - block.len() + end))
}

/// What stands between a scheme and the `@` before its host.
fn credentials_after(bytes: &[u8], scheme_end: usize) -> Option<Range<usize>> {
    let rest = bytes[scheme_end..].strip_prefix(b"://")?;
    let rest = &rest[..rest.len().min(MAX_CREDENTIAL_BYTES)];
    let url = &rest[..run_of(rest, |byte| !byte.is_ascii_whitespace())];
    let authority = &url[..run_of(url, |byte| byte != b'/')];
    // A password may have a slash that nobody escaped. A port is a number.
    let has_password = || {
        let port = authority.rsplit(|&byte| byte == b':').next().unwrap_or_default();
        port.len() < authority.len() && !port.iter().all(u8::is_ascii_digit)
    };
    let before_path = authority.iter().rposition(|&byte| byte == b'@');
    let length =
        before_path.or_else(|| url.iter().position(|&byte| byte == b'@').filter(|_| has_password()))?;
    Some(scheme_end + 3..scheme_end + 3 + length)
}

/// The password in `name:X@host.domain`, which needs no scheme. An image's `name:tag@sha256:…` has none.
fn password_before_host(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    let rest = text.as_bytes()[name.end..].strip_prefix(b":")?;
    let rest = &rest[..rest.len().min(MAX_CREDENTIAL_BYTES)];
    let length = run_of(rest, |byte| byte.is_ascii_graphic() && !b"@:/'\"".contains(&byte));
    let host = rest[length..].strip_prefix(b"@").filter(|host| !host.starts_with(b"sha256:"))?;
    let (host, after) = host.split_at(run_of(host, is_name_byte));
    let is_host = host.first().is_some_and(u8::is_ascii_alphabetic)
        && (host.contains(&b'.') || matches!(after, [b':' | b'/' | b'(', ..]));
    let is_in_test_name = text[..name.start].ends_with("::");
    (is_host && !is_in_test_name).then_some(name.end + 1..name.end + 1 + length)
}

/// Whoever knows such an address may post to it.
fn webhook_after(text: &str, host: Range<usize>) -> Option<Range<usize>> {
    let start = host.start + WEBHOOKS.iter().find(|hook| text[host.start..].starts_with(*hook))?.len();
    Some(start..start + run_of(&text.as_bytes()[start..], |byte| is_name_byte(byte) || byte == b'/'))
}

fn password_option_of(program: &str) -> Option<&'static str> {
    let name = program.rsplit('/').next()?;
    LOGINS.iter().find(|(_, programs)| is_among(programs, name)).map(|&(option, _)| option)
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_bare_key(word: &str) -> bool {
    word.len() >= MIN_KEY_BYTES && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The secret in `-pX` or `-p X`.
fn password_of_option(text: &str, word: Range<usize>, option: &str) -> Option<Range<usize>> {
    let option_end = word.end - text[word.clone()].strip_prefix(option)?.len();
    let start = option_end + spaces_in(&text.as_bytes()[option_end..]);
    let secret =
        (start == option_end || !text[start..].starts_with("--")).then(|| shell_word(text, start))?;
    // `-password X` looks like `-pMyPassword db`, so both words go.
    let named = value_of(text, word, Syntax::Script);
    Some(secret.start..named.map_or(secret.end, |value| value.end.max(secret.end)))
}

/// The secret in `NAME=X`, `"NAME": "X"`, `--NAME X`, `"--NAME", "X"` or `Bearer X`.
fn value_of(text: &str, place: Range<usize>, syntax: Syntax) -> Option<Range<usize>> {
    let (bytes, name) = (text.as_bytes(), &text[place.clone()]);
    let after_spaces = |at: usize| at + spaces_in(&bytes[at..]);
    let closed = place.end + run_of(&bytes[place.end..], |byte| is_quote(byte) || b"\\]".contains(&byte));
    let sign = after_spaces(closed);
    let is_option = name.starts_with('-');
    let is_being_set = || SETTERS.iter().any(|setter| text[..place.start].ends_with(setter));
    let (start, is_assigned) = match bytes[sign..] {
        [b':', b':', ..] => return None,
        [b'=', ..] if sign == place.end && syntax != Syntax::SourceCode => (sign + 1, true),
        [b'=' | b':', ..] => (after_spaces(sign + 1), true),
        [b',', ..] if is_option => (after_spaces(sign + 1), false),
        _ if sign > closed && (is_option || name == "Bearer" || is_being_set()) => (sign, false),
        _ => return None,
    };
    let is_login = is_option && is_login_option(&name[1..]);
    if !(is_login || is_secret_name(name)) || !is_assigned && bytes[start..].starts_with(b"--") {
        return None;
    }
    let value = match bytes[start..] {
        _ if syntax == Syntax::Argument && place.start == 0 && is_assigned => start..bytes.len(),
        [b'\\', quote, ..] if is_quote(quote) => start + 2..end_of(text, start + 2, &text[start..start + 2]),
        _ if syntax == Syntax::SourceCode
            && is_assigned
            && !bytes.get(start).is_some_and(|&at| is_quote(at)) =>
        {
            return None;
        }
        _ => shell_word(text, start),
    };
    // In a header, the secret follows the name of its scheme.
    let is_scheme =
        ["bearer", "basic", "token"].iter().any(|word| text[value.clone()].eq_ignore_ascii_case(word));
    let value = if is_scheme { shell_word(text, after_spaces(value.end)) } else { value };
    (!is_login || text[value.clone()].contains(':')).then_some(value)
}

/// A script's line may go on after a backslash.
fn spaces_in(bytes: &[u8]) -> usize {
    let is_space =
        |&at: &usize| matches!(bytes[at..], [b'\\', b'\n' | b'\r', ..]) || bytes[at].is_ascii_whitespace();
    (0..bytes.len()).take_while(is_space).count()
}

fn end_of(text: &str, start: usize, mark: &str) -> usize {
    text[start..].find(mark).map_or(text.len(), |length| start + length)
}

/// Without its quotes, where they are around all of it.
fn shell_word(text: &str, start: usize) -> Range<usize> {
    let (bytes, mut end, mut open) = (text.as_bytes(), start, None);
    while let Some(&byte) = bytes.get(end) {
        let ends_here = |byte: u8| byte.is_ascii_whitespace() || b";&|".contains(&byte);
        // What follows a literal in JSON or source code.
        let is_after_literal = |byte: u8| b",)]}".contains(&byte);
        let is_last = || bytes.get(end + 1).is_none_or(|&next| ends_here(next) || is_after_literal(next));
        match open {
            Some(quote) if byte == quote && quote == bytes[start] && is_last() => return start + 1..end,
            Some(quote) if byte == quote => open = None,
            None if is_quote(byte) && end > start && is_last() => break,
            None if is_quote(byte) => open = Some(byte),
            None if byte == b'(' && end > start && bytes[end - 1] == b'$' => open = Some(b')'),
            None if ends_here(byte) => break,
            _ if byte == b'\\' => end += 1,
            _ => {}
        }
        end += 1;
    }
    start..end.min(bytes.len())
}

/// `option` is without its first dash.
fn takes_secret(option: &str, value: &str) -> bool {
    is_secret_name(option) || is_login_option(option) && value.contains(':')
}

/// As in `curl -u name:password`.
fn is_login_option(option: &str) -> bool {
    matches!(option, "u" | "U" | "-user" | "-proxy-user")
}

fn is_secret_name(name: &str) -> bool {
    let mut spaced = String::new();
    for (previous, next) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if previous.is_ascii_lowercase() && next.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if next.is_ascii_alphabetic() { next.to_ascii_lowercase() } else { ' ' });
    }
    let words: Vec<_> = spaced.split_whitespace().collect();
    let is_telling = |word: &str| ANYWHERE.split(' ').any(|end| word.ends_with(end));
    let Some((&last, before)) = words.split_last() else { return false };
    if is_among(HARMLESS_AFTER, last) || words[0] == "no" {
        return false;
    }
    let is_harmless = before.last().is_some_and(|word| is_among(HARMLESS_BEFORE, word))
        || before.first().is_some_and(|word| matches!(*word, "max" | "min" | "num"));
    // A variable's words may be run together, as in `SSHPASS`.
    let is_variable = !name.starts_with('-') && !name.contains(char::is_lowercase);
    let ends_so = last.ends_with("token")
        || is_among(AT_THE_END, last)
        || is_variable && (last.ends_with("key") || last.ends_with("pass") && last != "bypass");
    words.iter().any(|word| is_telling(word))
        || words.windows(2).any(|pair| is_telling(&pair.concat()))
        || ends_so && !is_harmless
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// `~` stands for a secret.
    const SCRIPTS: &[&str] = &[
        "server --api-key ~ --port 80",
        "server --api-key=~ -v",
        "server \\\n  --api-key \\\n  ~ \\\r\n  --auth-tokens \\\r\n ~",
        "aws configure set aws_secret_access_key ~; mpiexec -genv HF_TOKEN ~ server",
        "server --hf_token '~' model",
        "server --db-password \"~\"; echo done",
        "server -token ~ --apiKey ~ --wandb.key=~",
        "HF_TOKEN=~ PGPASSWORD='~' SECRET_KEY_BASE=~ AWS_SECRET_ACCESS_KEY=~ OPENAI_API_KEY_2=~ server",
        "SSHPASS=~ DBPASS=~ OPENAIKEY=~ CACHE_BYPASS=1 server",
        "docker login -u me \\\n -p ~ && /usr/bin/sshpass -p '~' ssh -p 22 node; hf login\nmkdir -p out",
        "mysql -u me -p~ -P 3306 db && mysqldump -p'~' db; sshpass -p~ ssh -p22 node; 7z x -p~ data.7z",
        "redis-cli -p 6379 -a ~ ping; unzip -P ~ data.zip; unzip -p a.zip | cp -a -P b c; mysql -p --port=1",
        "cd /src && export GITHUB_TOKEN=~&&server",
        "server --db postgres://~@db:5432/main --peer https://~@host/a@b",
        "server 'https://host/blob?version=2&sig=~&access_token=~&page=3'",
        "curl -H 'Authorization: Bearer ~' -H \"X-Api-Key: ~\" url",
        "server --config '{\"api_key\": \"~\", \"port\": 80}'",
        "server --config \"{\\\"password\\\":\\\"~\\\"}\"",
        "python -c \"login(token='~'); run(['server', '--api-key', '~'])\"",
        "python -c \"os.environ['HF_TOKEN'] = '~'; run()\"",
    ];

    fn words(line: &str) -> Vec<String> {
        line.split('|').map(String::from).collect()
    }

    #[test]
    fn a_script_loses_its_secrets_and_nothing_else() {
        for script in SCRIPTS {
            for secret in ["hunter2", "p@ss:wörd=/+"] {
                let secret = if script.contains("://~") { secret.replace("/+", "") } else { secret.into() };
                let command = |secret: &str| words(&format!("sh|-c|{}", script.replace('~', secret)));
                assert_eq!(scrub_command(&command(&secret)), command(HIDDEN));
            }
        }
        let scrubbed = scrub_text("a --token 'b c'\"d e\"f\\ g h; curl -u i:j https://k:l/m@n/o");
        assert_eq!(scrubbed, "a --token REDACTED h; curl -u REDACTED https://REDACTED@n/o");
        let script = "KEY=$(echo ~) a --proxy me:~@proxy:80 oauth2:~@example.com/b https://hooks.slack.com/services/~ c";
        let expected = script.replace("$(echo ~)", "~").replace('~', HIDDEN);
        assert_eq!(scrub_text(&script.replace('~', "hunter2")), expected);
    }

    #[test]
    fn an_argument_is_a_secret_whatever_it_holds() {
        let line = "env|MY_SECRET=~|app|-genv|HF_TOKEN|~|--password=~|--api-key|~|model|--api-keys|~|~|-v|--env=TOKEN=~x";
        let [given, expected] = ["a b;'c", HIDDEN].map(|secret| line.replace("~x", "x").replace('~', secret));
        assert_eq!(scrub_command(&words(&given)), words(&expected.replace("=x", "=REDACTED")));
    }

    #[test]
    fn a_login_loses_its_key_or_password() {
        let key = "0a1b2c3d4e".repeat(4);
        for line in [
            "wandb|login|--relogin|~",
            "sh|-c|wandb login ~ && train #",
            "sshpass|-p|~|ssh|-p|22|#",
            "sshpass|-p~|ssh|-p22|#",
            "/usr/bin/mysql|-uroot|-P3306|-p~|db",
            "redis-cli|-p|6379|-a|~|ping",
        ] {
            // A commit has a key's shape.
            let command = |secret: &str| words(&line.replace('~', secret).replace('#', &key));
            assert_eq!(scrub_command(&command(&key)), command(HIDDEN));
        }
        let scrubbed = scrub_text("login -password hunter2 -v; mysql -pMyPassword db");
        assert_eq!(scrubbed, "login -pREDACTED -v; mysql -pREDACTED");
        assert!(!scrub_text(&format!("login {key}:hunter2@example.com")).contains("hunter2"));
    }

    #[test]
    fn well_known_tokens_need_no_name() {
        let random = "q7Zk2mW9xLp4Rt8vBn3cYd6f";
        for prefix in
            ["hf_", "sk-proj-", "ghp_", "github_pat_11_", "glpat-", "xoxb-12-34-", "AKIA", "eyJ0.e."]
        {
            assert_eq!(scrub_text(&format!("test[1-{prefix}{random}] x")), "test[1-REDACTED] x");
        }
        assert_eq!(scrub_text("a -----BEGIN PRIVATE KEY-----\nb\n-----END c"), "a REDACTED-----END c");
    }

    #[test]
    fn ordinary_commands_stay_as_they_are() {
        let line = "python|-u|train.py|--max-tokens|64|--tokenizer|gpt2|--eos-token|</s>|--token-file|t.txt|\
            --token-budget=9|--sort-key|size|--no-auth|model.gguf|--use-auth-token|--fast|hf_home_of_my_models|\
            test_token::test_key|http://host:80/a@b|--gtest_filter=Key.*:Auth.*|disk-image-of-2024-March|monkey=1|\
            rocm:7@sha256:9f|hip:6@6.3.3|-env|MODE|fast";
        assert_eq!(scrub_command(&words(line)), words(line));
    }

    #[test]
    fn source_code_loses_only_literals() {
        assert_eq!(scrub_source_line("token = next(key=size)"), "token = next(key=size)");
        assert_eq!(scrub_source_line("api_key = \"a b\";"), "api_key = \"REDACTED\";");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_named_secret_never_survives_what_comes_before_it(
            before in "(token|--key|-u|://|hf_|Bearer|-----BEGIN |é|[ =:@'\"\\\\,;\\]]){0,10}",
        ) {
            let scrubbed = scrub_command(&[before.clone(), "--password=hunter2".into(), scrub_source_line(&before)]);
            prop_assert!(!scrubbed[1].contains("hunter2"));
        }
    }
}

//! Which names stand for a secret. The last part decides, so `--password-file` is none.

const ENDINGS: [&str; 12] = [
    "password",
    "passwd",
    "passphrase",
    "pass",
    "pwd",
    "secret",
    "token",
    "credential",
    "credentials",
    "authorization",
    "cookie",
    "secretkeybase",
];
/// Too short to be looked for at the end of a longer word.
const LAST_PARTS: [&str; 8] =
    ["passin", "passout", "pw", "rootpw", "bindpw", "auth", "masterauth", "bearer"];
const HARMLESS_LAST_PARTS: [&str; 3] = ["bypass", "compass", "oldpwd"];
/// What makes a key a secret, as opposed to one for sorting or looking up.
const KINDS_OF_KEY: [&str; 14] = [
    "api",
    "secret",
    "access",
    "private",
    "master",
    "encryption",
    "license",
    "account",
    "app",
    "auth",
    "signing",
    "shared",
    "admin",
    "service",
];
/// Options that start with one of these are switches or limits, as is `--no-password`.
const SWITCHES: [&str; 10] =
    ["no", "ask", "prompt", "enable", "disable", "skip", "without", "show", "max", "min"];
/// These are switches too, unless a value follows an `=`.
const OPTIONAL_VALUES: [&str; 2] = ["use-", "with-"];
const PLAIN_VALUES: [&str; 8] = ["true", "false", "yes", "no", "on", "off", "none", "-"];
const KEY_FILES: [&str; 6] = [".pem", ".key", ".json", ".p12", ".pfx", ".jks"];

pub fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.".contains(character)
}

/// Whether `value` is a secret, as that of the option, variable, key or header `name`.
pub fn holds_secret(name: &str, value: &str) -> bool {
    let is_plain = || {
        PLAIN_VALUES.iter().any(|plain| value.eq_ignore_ascii_case(plain))
            || matches!(value.as_bytes(), [b'0'..=b'9'])
            || (name == "PWD" && value.starts_with('/'))
            || (!value.contains(' ') && KEY_FILES.iter().any(|ending| value.ends_with(ending)))
    };
    is_secret(name) && !is_plain()
}

/// Whether the words `before` say that `word` is a secret.
pub fn announces_secret(before: &[&str], word: &str) -> bool {
    let is_option = word.starts_with("--") || (word.starts_with('-') && word.len() == 2);
    let is = |word: &str, keyword| word.eq_ignore_ascii_case(keyword);
    match *before {
        _ if is_option => false,
        [.., option] if option.starts_with('-') => {
            let is_switch =
                OPTIONAL_VALUES.iter().any(|it| option.trim_start_matches('-').starts_with(it));
            !is_switch && option.chars().all(is_name_part) && holds_secret(option, word)
        }
        // SQL, HTTP and Redis
        [.., first, second] if is(first, "identified") && is(second, "by") => true,
        [.., first, second] if is(first, "with") && is(second, "password") => true,
        [.., "PASSWORD" | "Bearer" | "AUTH" | "requirepass" | "masterauth"] => true,
        _ => false,
    }
}

pub fn is_secret(name: &str) -> bool {
    let lower = name.trim_end_matches(|it: char| it.is_ascii_digit()).to_ascii_lowercase();
    let parts = Vec::from_iter(lower.split(['-', '_', '.']).filter(|part| !part.is_empty()));
    let (Some(first), Some(last)) = (parts.first(), parts.last()) else { return false };
    if (name.starts_with('-') && SWITCHES.contains(first)) || HARMLESS_LAST_PARTS.contains(last) {
        return false;
    }
    let joined = parts.concat();
    let is_key = |kind: &str| KINDS_OF_KEY.iter().any(|it| kind.ends_with(it));
    LAST_PARTS.contains(last)
        || ENDINGS.iter().any(|it| last.ends_with(it) || (it.len() > 4 && joined.ends_with(it)))
        // A variable such as `STRIPE_KEY`.
        || name.ends_with("_KEY")
        || joined.strip_suffix("key").is_some_and(is_key)
}

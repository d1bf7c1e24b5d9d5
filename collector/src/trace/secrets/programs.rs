//! Options that take a secret only in some programs. Elsewhere `-p` is a port and `-u` a user.

use super::ByteRange;
use crate::system::files::file_name;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// `-pSECRET` only. The word after a lone `-p` is something else.
    Joined,
    /// `-p SECRET` or `-pSECRET`
    Value,
    /// The same for `USER:SECRET`. It may be repeated, and may end a group such as `-su`.
    AfterUser(char),
}

/// The start of a program's name, its options, and how they take the secret.
const RULES: [(&[&str], &[&str], Form); 10] = [
    (&["mysql", "mariadb", "7z", "unrar"], &["-p"], Form::Joined),
    (&["sshpass", "mongo", "cqlsh", "cypher-shell", "mydumper"], &["-p"], Form::Value),
    // As in `docker login`.
    (&["login"], &["-p"], Form::Value),
    (&["redis-", "valkey-", "keydb-"], &["-a"], Form::Value),
    (&["ldap"], &["-w"], Form::Value),
    (&["sqlcmd", "mosquitto_", "ipmitool", "zip", "unzip"], &["-P"], Form::Value),
    (&["curl"], &["-u", "-U", "--user", "--proxy-user"], Form::AfterUser(':')),
    (&["http", "xh"], &["-a"], Form::AfterUser(':')),
    (&["etcdctl"], &["--user"], Form::AfterUser(':')),
    (&["smbclient", "rpcclient"], &["-U", "--user"], Form::AfterUser('%')),
];

/// The options of the programs that a command has named so far. Any word may name one, as wrappers
/// such as `sudo` and `docker exec` come first.
#[derive(Default)]
pub struct Options(Vec<(&'static str, Form)>);

impl Options {
    /// Must get each word of the command in turn.
    pub fn secret(&mut self, previous: &str, word: &str) -> Option<ByteRange> {
        let found = self.0.iter().enumerate().find_map(|(index, &(option, form))| {
            Some((index, form, start_of_secret(option, form, previous, word)?))
        });
        if let Some((index, form, start)) = found {
            // The next `-p` in `sshpass -p SECRET ssh -p 22` is another program's.
            if !matches!(form, Form::AfterUser(_)) {
                self.0.remove(index);
            }
            return Some(start..word.len());
        }
        let program = if word.contains([':', '=', ' ']) { "" } else { file_name(word) };
        for (programs, options, form) in RULES {
            if programs.iter().any(|start| program.starts_with(start)) {
                self.0.retain(|known| known.1 != form || !options.contains(&known.0));
                self.0.extend(options.iter().map(|&option| (option, form)));
            }
        }
        None
    }
}

fn start_of_secret(option: &str, form: Form, previous: &str, word: &str) -> Option<usize> {
    let is_short = |option: &str| option.starts_with('-') && !option.starts_with("--");
    let ends_group = matches!(form, Form::AfterUser(_))
        && is_short(option)
        && is_short(previous)
        && previous.ends_with(&option[1..]);
    let value = if form != Form::Joined && (previous == option || ends_group) {
        word
    } else {
        let rest = word.strip_prefix(option)?;
        if is_short(option) { rest } else { rest.strip_prefix('=')? }
    };
    let start = word.len() - value.len();
    match form {
        Form::AfterUser(separator) => match value.split_once(separator)? {
            // An API key in place of the user.
            (_, "") => Some(start),
            (user, _) => Some(start + user.len() + 1),
        },
        _ => (!value.is_empty() && !value.starts_with("--") && !is_port_mapping(value))
            .then_some(start),
    }
}

/// As in `docker run --name mysql -p3306:3306`.
fn is_port_mapping(value: &str) -> bool {
    value.contains(':') && value.chars().all(|it| it.is_ascii_digit() || ":.".contains(it))
}

//! What to call a program.

use super::{Process, Trace};
use crate::system::files::file_name;

/// The name of a running process, whose first word may be a title that it wrote over its arguments:
/// `nginx: master process /usr/sbin/nginx`, or `/usr/bin/redis-server 127.0.0.1:6379`.
fn running_name<'a>(command: &'a [String], executable: &'a str) -> &'a str {
    let word = command.first().map_or(executable, |word| word.trim());
    if file_name(word) == file_name(executable) {
        return file_name(word);
    }
    match word.split_whitespace().next() {
        Some(first) => file_name(first.trim_end_matches(':')),
        None => file_name(executable),
    }
}

/// The name of the process that a recording begins with. Only a process that we attach to has had
/// the time to write a title over its arguments.
pub fn program_name<'a>(command: &'a [String], executable: &'a str, attached: bool) -> &'a str {
    match attached {
        true => running_name(command, executable),
        false => file_name(command.first().map_or(executable, String::as_str)),
    }
}

impl Process {
    pub fn name(&self) -> &str {
        running_name(&self.command, &self.executable)
    }
}

impl Trace {
    /// The last program that this pid has run. A forked child that never allocated has no name.
    pub fn name_of(&self, pid: u32) -> &str {
        match self.processes.iter().rfind(|process| process.pid == pid) {
            _ if pid == self.start.pid => self.program_name(),
            process => process.map_or("a forked child", Process::name),
        }
    }

    /// The name of the process that recording began with.
    pub fn program_name(&self) -> &str {
        let own = self.processes.iter().find(|process| process.pid == self.start.pid);
        let executable = own.map_or("the program", |process| &process.executable);
        program_name(&self.start.command, executable, self.start.attached)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_title_is_named_by_its_first_word() {
        for (word, executable, name) in [
            ("nginx: master process /usr/sbin/nginx -e logs/err", "/usr/sbin/nginx", "nginx"),
            ("/usr/bin/redis-server 127.0.0.1:6379", "/usr/bin/redis-check-rdb", "redis-server"),
            ("postgres: 15/main: checkpointer ", "/usr/lib/postgresql/postgres", "postgres"),
            ("/opt/My App/my server", "/opt/My App/my server", "my server"),
            ("python3", "/usr/bin/python3.11", "python3"),
            ("", "/usr/bin/lua", "lua"),
        ] {
            assert_eq!(super::running_name(&[word.into()], executable), name);
        }
    }
}

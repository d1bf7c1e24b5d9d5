//! A folder for one test, and building and running programs in it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::platform::compiler;
use super::{Finished, Recording, binary, run};

/// The absolute path of a file, given relative to `tests/`.
pub fn source_path(relative: &str) -> String {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests");
    tests.join(relative).display().to_string()
}

/// A temporary folder that every user can read. It is removed on drop.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Scratch {
    pub fn new() -> Self {
        let folder = TempDir::with_prefix("e2e-").unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn join(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Writes a file and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.join(name);
        fs::write(&path, contents).unwrap();
        path
    }

    /// Compiles a C, C++ or Rust file, given relative to `tests/`, with optimisation and debug
    /// information. Returns the path of the program, which is named after the file.
    #[track_caller]
    pub fn compile(&self, source: &str, flags: &[&str]) -> String {
        self.compile_as(Path::new(source).file_stem().unwrap().to_str().unwrap(), source, flags)
    }

    /// Like [`Self::compile`], for text that is first saved as `name`, such as `app.c`.
    #[track_caller]
    pub fn compile_text(&self, name: &str, text: &str, flags: &[&str]) -> String {
        self.compile(&self.write(name, text), flags)
    }

    /// Like [`Self::compile`], with the output's name chosen.
    #[track_caller]
    pub fn compile_as(&self, output: &str, source: &str, flags: &[&str]) -> String {
        let compiler = compiler(source);
        let compiler: Vec<_> = compiler.split_whitespace().collect();
        let output = self.join(output);
        run(self.command(&compiler).args([&source_path(source), "-o", &output]).args(flags))
            .success();
        output
    }

    /// A command that starts in this folder and inherits no variable that heaptrace reads.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.path());
        // Cargo sets the second, to folders that a program which changes user can't search.
        command.env_remove("LD_PRELOAD").env_remove("LD_LIBRARY_PATH");
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy().to_uppercase();
            if text.starts_with("HEAPTRACE_")
                || text.starts_with("DEBUGINFOD_")
                || text.ends_with("_PROXY")
            {
                command.env_remove(name);
            }
        }
        command
    }

    /// Runs any command in this folder.
    #[track_caller]
    pub fn run(&self, words: &[&str]) -> Finished {
        run(&mut self.command(words))
    }

    /// Runs `heaptrace` with these arguments in this folder.
    #[track_caller]
    pub fn heaptrace(&self, arguments: &[&str]) -> Finished {
        run(self.command(&[&binary()]).args(arguments))
    }

    /// Prepares to trace a command in this folder.
    pub fn record(&self, command: &[&str]) -> Recording<'_> {
        Recording::new(self, command)
    }
}

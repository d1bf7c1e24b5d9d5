//! `heaptrace inspect`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use crossbeam_channel::{RecvTimeoutError, bounded};
use heaptrace_shared::program::{self, Obstacle};

use super::arguments::{self, DEFAULT_OUTPUT};
use super::tell;
use crate::graph::{self, InspectedHeap};
use crate::present::report::inspection;
use crate::process::core_file::{CoreFile, FilePlaces};
use crate::process::{Process, arch, permission};
use crate::session::{Subject, TraceFile, launch};
use crate::system::files::raise_descriptor_limit;
use crate::system::progress::Progress;
use crate::system::spill;

const PROGRESS_POLL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct Inspect {
    /// A running process, which is only paused and read; or a core file of the kernel or of gcore
    #[arg(value_name = "PID|CORE")]
    subject: PathBuf,
    /// The trace; %n is the program's name and %p its pid
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_OUTPUT)]
    output: PathBuf,
    /// The executable that made the core, if it is not at its old path
    #[arg(long, value_name = "FILE")]
    exe: Option<PathBuf>,
    /// A folder with the executable and libraries at their old paths, such as a container's root
    #[arg(long, value_name = "FOLDER")]
    sysroot: Option<PathBuf>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        raise_descriptor_limit();
        launch::offer_to_oom_killer();
        let shown = (!self.quiet).then(|| Progress::logged("inspecting"));
        let id = self.subject.to_str().and_then(|it| it.parse().ok());
        let trace = match id.map(Process::find) {
            Some(Ok(process)) => self
                .of_process(process, shown.as_ref())
                .with_context(|| format!("can't inspect process {}", process.pid))?,
            Some(Err(error)) if !self.subject.exists() => return Err(error),
            _ => self
                .of_core(shown.as_ref())
                .with_context(|| format!("can't inspect {:?}", self.subject))?,
        };
        let (path, earlier) = (trace.path.clone(), trace.fate_of_earlier.clone());
        drop(trace);
        if !self.quiet && path.is_file() {
            shown.iter().for_each(|it| it.steps()("making the summary".into()));
            let summary = inspection::summary(&arguments::open(&path)?, &path)?;
            drop(shown);
            earlier.iter().for_each(|fate| tell(fate));
            _ = std::io::stderr().write_all(summary.as_bytes());
        }
        Ok(())
    }

    fn of_process(&self, process: Process, shown: Option<&Progress>) -> Result<TraceFile> {
        ensure!(
            self.exe.is_none() && self.sysroot.is_none(),
            "--exe and --sysroot are for a core; a running process leads to its own files"
        );
        check(process)?;
        arch::CAVEAT.iter().filter(|_| !self.quiet).for_each(|caveat| tell(caveat));
        self.take(Subject::live(process), shown, |it| InspectedHeap::of_process(process, it))
    }

    fn of_core(&self, shown: Option<&Progress>) -> Result<TraceFile> {
        if let Some(root) = &self.sysroot {
            ensure!(root.is_dir(), "--sysroot {root:?} is not a folder");
        }
        if let Some(executable) = &self.exe {
            ensure!(executable.is_file(), "--exe {executable:?} is not a file");
        }
        let places = FilePlaces { executable: self.exe.clone(), root: self.sysroot.clone() };
        let core = CoreFile::open(&self.subject, places)?;
        let subject = Subject::in_core(&core, written_at(&self.subject));
        self.take(subject, shown, |progress| InspectedHeap::of_core(&core, progress))
    }

    /// What the output held stays until there is a graph to write.
    fn take(
        &self,
        subject: Subject,
        shown: Option<&Progress>,
        graph: impl FnOnce(&graph::Progress) -> Result<InspectedHeap>,
    ) -> Result<TraceFile> {
        let process = &subject.process;
        let mut trace = TraceFile::claim(&self.output, process.name(), process.pid)?;
        spill::offer_folder(&trace.path);
        let (progress, (at_work, done)) = (&graph::Progress::default(), bounded::<()>(0));
        let heap = std::thread::scope(|scope| {
            let Some(show) = shown.map(Progress::steps) else { return graph(progress) };
            _ = std::thread::Builder::new().spawn_scoped(scope, move || {
                while done.recv_timeout(PROGRESS_POLL) == Err(RecvTimeoutError::Timeout) {
                    progress.take_report().into_iter().for_each(&show);
                }
            });
            let _at_work = at_work;
            graph(progress)
        })?;
        (trace.begin().and_then(|file| subject.write(heap, file)))
            .with_context(|| format!("can't write the trace to {:?}", trace.path))?;
        Ok(trace)
    }
}

/// The reasons against it that show without stopping the process.
fn check(process: Process) -> Result<()> {
    let has_memory = process.live_thread().is_some_and(|it| !it.1.field("VmSize").is_empty());
    ensure!(has_memory, "it has ended, or is a part of the kernel");
    if File::open(process.path("mem")).is_err_and(|it| it.kind() == ErrorKind::PermissionDenied) {
        bail!(permission::refusal(process, "inspect a core file of it instead"));
    }
    let executable = std::ffi::CString::new(process.path("exe").to_string_lossy().as_bytes())?;
    ensure!(
        !matches!(program::obstacle(&executable), Some(Obstacle::OtherProcessor)),
        "it is a 32-bit program, or one for another processor"
    );
    Ok(())
}

fn written_at(core: &Path) -> SystemTime {
    core.metadata().and_then(|it| it.modified()).unwrap_or_else(|_| SystemTime::now())
}

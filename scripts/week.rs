//! Feeds the collector's bookkeeping and its trace file a simulated week of a busy service. Prints
//! memory, file size and the time that `heaptrace report` takes.
//!
//! `cargo run --release --example week [DAYS [MAX_SIZE_IN_MIB]]`

#[path = "../tests/weeks/service.rs"]
mod service;

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use heaptrace_collector::present::terminal::units::bytes;
use heaptrace_collector::system::files::{descriptor_path, is_at};
use heaptrace_collector::trace::compaction::{CompactingWriter, Limits};
use nix::time::ClockId;
use service::{Service, Shape, TICK};

const TICKS_PER_DAY: u64 = 86_400_000 / TICK.millis();

fn main() -> Result<ExitCode> {
    // Each report gets a process of its own, so that its memory is not counted.
    if std::env::args().nth(1).is_some_and(|word| word == "report") {
        return Ok(heaptrace_collector::cli::main());
    }
    let argument = |number| std::env::args().nth(number).map(|it| it.parse::<u64>()).transpose();
    let days = argument(1)?.unwrap_or(7);
    let limits = Limits::new(argument(2)?.map(|mib| mib << 20));
    let mut service = Service::new(Shape {
        ticks: days * TICKS_PER_DAY,
        stacks: 2000,
        requests_per_tick: 50,
        cache_entries: 20_000,
        ticks_per_child: 4,
        ticks_per_snapshot: TICKS_PER_DAY / 4,
    });
    let folder = tempfile::tempdir()?;
    let (path, fullest) = (folder.path().join("week.htr"), folder.path().join("fullest.htr"));
    let mut store = CompactingWriter::new(File::create(&path)?, limits)?;
    let mut current = File::open(&path)?;
    let (mut tick, mut rollups, mut appended, mut length, mut least) = (0, 0, 0, 0, 0);

    println!(
        "day  appended  rollups  file after  file before   resident  at most      CPU  report"
    );
    while let Some(records) = service.step() {
        records.iter().try_for_each(|record| store.write(record))?;
        // A real rollup is over within a few buckets.
        store.settle()?;
        let grown = current.metadata()?.len();
        appended += grown - std::mem::replace(&mut length, grown);
        if !is_at(&current, &path) {
            // A trace is slowest to read just before a rollup.
            fs::copy(descriptor_path(&current), &fullest)?;
            current = File::open(&path)?;
            length = current.metadata()?.len();
            (rollups, least) = (rollups + 1, length);
        }
        if tick > 0 && tick % TICKS_PER_DAY == 0 {
            let slowest = if fullest.exists() { &fullest } else { &path };
            println!(
                "{:3} {:>9} {:8} {:>11} {:>12} {:>10} {:>8} {:6} s {:5.2} s",
                tick / TICKS_PER_DAY,
                bytes(std::mem::take(&mut appended)),
                std::mem::take(&mut rollups),
                bytes(least),
                bytes(slowest.metadata()?.len()),
                bytes(memory("VmRSS:")?),
                bytes(memory("VmHWM:")?),
                ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.tv_sec(),
                report(slowest)?.0,
            );
        }
        tick += 1;
    }
    store.finish()?.iter().for_each(|warning| println!("{warning}"));
    println!("\n{}", report(&path)?.1);
    Ok(ExitCode::SUCCESS)
}

fn memory(field: &str) -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kib = status.split_whitespace().skip_while(|&word| word != field).nth(1);
    Ok(kib.context("the kernel does not tell")?.parse::<u64>()? << 10)
}

/// The seconds that it takes, and what it says.
fn report(trace: &Path) -> Result<(f64, String)> {
    let began = Instant::now();
    let output = Command::new(std::env::current_exe()?).arg("report").arg(trace).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok((began.elapsed().as_secs_f64(), String::from_utf8(output.stdout)?))
}

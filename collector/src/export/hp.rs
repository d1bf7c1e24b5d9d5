//! GHC's heap profile, which `hp2ps` draws: one band of live bytes for each site or type.

use std::cmp::Reverse;
use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::{labels, timeline};
use crate::analysis::{Estimate, Figures, Selection, program_name};
use crate::trace::{OriginId, Table};

const POINTS: u64 = 400;
/// Smaller sites share one band.
const BANDS: usize = 200;
/// `hp2ps` makes room for the longest label, at the cost of the picture.
const LABEL_LENGTH: usize = 60;
/// Later dates can't be written.
const LAST_DATE: Duration = Duration::from_secs(253_402_300_799);

struct Bands {
    /// With the figures of their blocks.
    labels: Vec<(String, Figures)>,
    of_origin: Table<OriginId, usize>,
}

pub fn by_site(selection: &Selection, out: &mut dyn Write) -> Result<()> {
    let sites = selection.profile.sites();
    let mut ranked = selection.sites();
    ranked.sort_by_key(|site| Reverse(site.size()));
    let rest = ranked.split_off(BANDS.min(ranked.len()));
    let mut band_of: Table<_, _> = sites.all.iter().map(|_| ranked.len()).collect();
    let mut labels = Vec::new();
    for site in ranked {
        band_of[site.id] = labels.len();
        let name = without_spaces(&labels::site(selection, site.id).replace(" (", "("));
        labels.push((format!("({}){name}", site.id.number()), site.figures));
    }
    labels.push(("(other_sites)".into(), rest.iter().map(|site| &site.figures).sum()));
    let of_origin = sites.of_origin.iter().map(|&site| band_of[site]).collect();
    write(selection, &Bands { labels, of_origin }, out)
}

pub fn by_type(selection: &Selection, out: &mut dyn Write) -> Result<()> {
    let of_origin = selection.trace.origins.iter().map(|_| 0).collect();
    write(selection, &Bands { labels: vec![("unknown".into(), selection.total)], of_origin }, out)
}

fn write(selection: &Selection, bands: &Bands, out: &mut dyn Write) -> Result<()> {
    let start = &selection.trace.start;
    let program = without_spaces(program_name(&start.command));
    let note = labels::sampling(selection).map(|note| format!(". {note}")).unwrap_or_default();
    let date = SystemTime::UNIX_EPOCH + Duration::from_millis(start.unix_millis).min(LAST_DATE);
    writeln!(out, "JOB \"{program}{note}\"")?;
    writeln!(out, "DATE \"{}\"", humantime::format_rfc3339_seconds(date))?;
    writeln!(out, "SAMPLE_UNIT \"seconds\"\nVALUE_UNIT \"bytes\"")?;

    let points = timeline::points(selection, POINTS);
    let band_of = |origin| bands.of_origin[origin];
    let rows = timeline::live_bytes(selection, &points, bands.labels.len(), band_of);
    let labels = Vec::from_iter(bands.labels.iter().enumerate().map(|(band, (label, figures))| {
        let Some(sample_bytes) = selection.sample_bytes() else { return label.clone() };
        let highest = rows.iter().map(|row| row[band]).max().unwrap_or(0);
        let Estimate { low, high, .. } = figures.bytes_estimate(highest, Some(sample_bytes));
        format!("{label}[max:{low}..{high}]")
    }));
    for (point, row) in points.iter().zip(&rows) {
        let seconds = Duration::from_nanos(point.time.0).as_secs_f64();
        writeln!(out, "BEGIN_SAMPLE {seconds:.6}")?;
        for (label, bytes) in labels.iter().zip(row).filter(|&(_, &bytes)| bytes > 0) {
            writeln!(out, "{label}\t{bytes}")?;
        }
        writeln!(out, "END_SAMPLE {seconds:.6}")?;
    }
    Ok(())
}

/// `hp2ps` ends a label at a space, and copies it into PostScript strings as it is in the title.
fn without_spaces(text: &str) -> String {
    let plain = |it: char| if it.is_ascii_graphic() && !"\"\\".contains(it) { it } else { '_' };
    let text: String = text.chars().map(plain).collect();
    match text.len() > LABEL_LENGTH {
        true => {
            format!(
                "{}...{}",
                &text[..LABEL_LENGTH / 2],
                &text[text.len() - LABEL_LENGTH / 2 + 3..]
            )
        }
        false => text,
    }
}

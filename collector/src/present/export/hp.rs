//! GHC's heap profile, which `hp2ps` draws: one band of live bytes for each site or type.

use std::cmp::Reverse;
use std::hash::Hash;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use hashbrown::HashMap;

use super::labels;
use crate::analysis::{Estimate, Figures, Selection, SiteId};
use crate::present::terminal::units;
use crate::trace::{OriginId, Table, TypeId};

const POINTS: u64 = 400;
/// Smaller sites or types share one band.
const BANDS: usize = 200;
/// `hp2ps` makes room for the longest label, at the cost of the picture.
const LABEL_LENGTH: usize = 60;

pub fn by_site(selection: &Selection, out: &mut dyn Write) -> Result<()> {
    let mut ranked = selection.sites();
    ranked.sort_by_key(|site| Reverse(site.size()));
    let ranked = Vec::from_iter(ranked.iter().map(|site| (site.id, site.figures)));
    let name = |site: SiteId| {
        let name = without_spaces(&labels::site(selection, site).replace(" (", "("));
        format!("({}){name}", site.number())
    };
    let site_of = |origin| selection.profile.sites().of_origin[origin];
    write(selection, &ranked, site_of, name, "(other_sites)", out)
}

pub fn by_type(selection: &Selection, out: &mut dyn Write) -> Result<()> {
    let (trace, types) = (selection.trace, selection.types_of_stacks()?);
    let type_of = |origin: OriginId| {
        types.get(&trace.origins[origin].stack).copied().unwrap_or(TypeId::UNKNOWN)
    };
    let mut ranked = selection.sum_by(|origin| Some(type_of(origin)));
    ranked.sort_by_key(|(_, figures)| Reverse(figures.peak.bytes.max(figures.live.bytes)));
    let name = |id| match id {
        TypeId::UNKNOWN => "unknown".into(),
        _ => without_spaces(&trace.types[id]),
    };
    write(selection, &ranked, type_of, name, "(other_types)", out)
}

/// The first of the `ranked` sites or types get a band each, and the others share `rest_name`.
fn write<K: Copy + Eq + Hash>(
    selection: &Selection,
    ranked: &[(K, Figures)],
    key_of: impl Fn(OriginId) -> K,
    name: impl Fn(K) -> String,
    rest_name: &str,
    out: &mut dyn Write,
) -> Result<()> {
    let (named, rest) = ranked.split_at(BANDS.min(ranked.len()));
    let mut bands = Vec::from_iter(named.iter().map(|&(key, figures)| (name(key), figures)));
    bands.push((rest_name.into(), rest.iter().map(|(_, figures)| figures).sum()));
    let band_of: HashMap<_, _> = named.iter().map(|&(key, _)| key).zip(0..).collect();
    let band_of = |origin| band_of.get(&key_of(origin)).copied().unwrap_or(named.len());
    let band_of: Table<_, _> = selection.trace.origins.entries().map(|it| band_of(it.0)).collect();

    let start = &selection.trace.start;
    let program = without_spaces(selection.trace.program_name());
    let note = labels::sampling(selection).map(|note| format!(". {note}")).unwrap_or_default();

    writeln!(out, "JOB \"{program}{note}\"")?;
    writeln!(out, "DATE \"{}\"", units::date(start.unix_millis))?;
    writeln!(out, "SAMPLE_UNIT \"seconds\"\nVALUE_UNIT \"bytes\"")?;

    let points = selection.timeline(POINTS);
    let rows = selection.live_bytes_at(&points, bands.len(), |origin| band_of[origin]);
    let labels = Vec::from_iter(bands.iter().enumerate().map(|(band, (label, figures))| {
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

/// `hp2ps` ends a label at a space, and copies the title into a PostScript string unescaped.
fn without_spaces(text: &str) -> String {
    let plain = |it: char| if it.is_ascii_graphic() && !"\"\\".contains(it) { it } else { '_' };
    let text: String = text.chars().map(plain).collect();
    if text.len() <= LABEL_LENGTH {
        return text;
    }
    format!("{}...{}", &text[..LABEL_LENGTH / 2], &text[text.len() - LABEL_LENGTH / 2 + 3..])
}

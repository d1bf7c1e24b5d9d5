//! GHC's heap profile, which `hp2ps` draws: one band of live bytes for each site or type.

use std::cmp::Reverse;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use hashbrown::HashMap;

use super::{labels, timeline};
use crate::analysis::{Estimate, Figures, Moment, Selection};
use crate::present::terminal::units;
use crate::trace::{Origin, OriginId, StackId, Table, TypeId};

const POINTS: u64 = 400;
/// Smaller sites or types share one band.
const BANDS: usize = 200;
/// `hp2ps` makes room for the longest label, at the cost of the picture.
const LABEL_LENGTH: usize = 60;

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
    let (trace, types) = (selection.trace, types_of_stacks(selection)?);
    let type_of = |origin: &Origin| types.get(&origin.stack).copied().unwrap_or(TypeId::UNKNOWN);
    let mut ranked = selection.sum_by(|origin| Some(type_of(&trace.origins[origin])));
    ranked.sort_by_key(|(_, figures)| Reverse(figures.peak.bytes.max(figures.live.bytes)));
    let rest = ranked.split_off(BANDS.min(ranked.len()));
    let band_of: HashMap<_, _> = ranked.iter().map(|&(id, _)| id).zip(0..).collect();
    let band = |origin| band_of.get(&type_of(origin)).copied().unwrap_or(ranked.len());
    let name = |id| match id {
        TypeId::UNKNOWN => "unknown".into(),
        _ => without_spaces(&trace.types[id]),
    };
    let mut labels = Vec::from_iter(ranked.iter().map(|&(id, figures)| (name(id), figures)));
    labels.push(("(other_types)".into(), rest.iter().map(|(_, figures)| figures).sum()));
    write(selection, &Bands { labels, of_origin: trace.origins.iter().map(band).collect() }, out)
}

/// Types are known only at the instant of a heap graph. So that they can be drawn over time, each
/// stack gets the known one that most of its bytes have in the largest graphs and at the chosen moment.
fn types_of_stacks(selection: &Selection) -> Result<HashMap<StackId, TypeId>> {
    let trace = selection.trace;
    let graphs = [selection.graphs_at(&Moment::Peak), selection.graphs()];
    let mut graphs = Vec::from_iter(graphs.into_iter().flatten().flat_map(|it| it.chosen));
    graphs.sort_by_key(|&graph| std::ptr::from_ref(graph));
    graphs.dedup_by_key(|graph| std::ptr::from_ref(*graph));
    let mut bytes = HashMap::<_, u64>::new();
    for graph in graphs {
        for node in graph.unpack(trace)?.nodes.iter() {
            let sum = bytes.entry((trace.origins[node.origin].stack, node.type_id)).or_default();
            *sum = sum.saturating_add(node.size);
        }
    }
    let mut kinds = Vec::from_iter(bytes);
    kinds.sort_unstable_by_key(|&(kind, bytes)| (kind.1 != TypeId::UNKNOWN, bytes, kind));
    Ok(kinds.into_iter().map(|(kind, _)| kind).collect())
}

fn write(selection: &Selection, bands: &Bands, out: &mut dyn Write) -> Result<()> {
    let start = &selection.trace.start;
    let program = without_spaces(selection.trace.program_name());
    let note = labels::sampling(selection).map(|note| format!(". {note}")).unwrap_or_default();

    writeln!(out, "JOB \"{program}{note}\"")?;
    writeln!(out, "DATE \"{}\"", units::date(start.unix_millis))?;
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

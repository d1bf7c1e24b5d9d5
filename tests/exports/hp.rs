use std::fs;

use heaptrace_collector::analysis::open;
use heaptrace_collector::trace::{Node, PackedGraph, Reader, Record, TypeId, Writer};

use super::*;
use crate::support::tool;

/// The export, and the PostScript that `hp2ps` makes of it.
fn draw(hp2ps: &str, dir: &Scratch, trace: &Trace, arguments: &[&str]) -> (String, String) {
    let path = export(dir, trace, "hp", arguments);
    assert_eq!(dir.run(&[hp2ps, "-t0", "export.hp"]).success().stderr, "");
    (fs::read_to_string(path).unwrap(), fs::read_to_string(dir.join("export.ps")).unwrap())
}

/// The time and total of each sample.
fn samples(hp: &str) -> Vec<(f64, u64)> {
    let samples = hp.split("BEGIN_SAMPLE ").skip(1).map(|sample| {
        let bytes = sample.lines().filter_map(|line| line.split_once('\t')?.1.parse::<u64>().ok());
        (sample.lines().next().unwrap().parse().unwrap(), bytes.sum())
    });
    samples.collect()
}

#[test]
fn hp2ps_finds_the_area_under_the_heap() {
    let Some(hp2ps) = tool("hp2ps") else { return };
    let dir = Scratch::new();
    let trace = phases(&dir);
    for (by, band) in [("site", "spike"), ("type", "unknown")] {
        let (hp, drawing) = draw(&hp2ps, &dir, &trace, &["--by", by]);
        let samples = samples(&hp);
        assert_eq!(samples.iter().map(|&(_, bytes)| bytes).max(), Some(PEAK_BYTES));
        assert_eq!(samples.last().unwrap().1, LIVE_BYTES);
        assert!(drawing.contains(band), "{drawing}");

        let strip =
            |pair: &[(f64, u64)]| (pair[1].0 - pair[0].0) * (pair[0].1 + pair[1].1) as f64 / 2.0;
        let area: f64 = samples.windows(2).map(strip).sum();
        let stated = drawing.lines().find(|line| line.contains("bytes x seconds")).expect(&drawing);
        assert!(
            (numbers(stated)[0] as f64 - area).abs() < 2.0 + area / 1000.0,
            "{stated}, not {area}"
        );
    }
}

#[test]
fn hp2ps_takes_odd_names_estimates_and_an_empty_heap() {
    let Some(hp2ps) = tool("hp2ps") else { return };
    let dir = Scratch::new();
    let (_, drawing) = draw(&hp2ps, &dir, &oddly_named(&dir), &[]);
    assert!(drawing.contains("=a;b_#c"), "{drawing}");

    let (hp, drawing) = draw(&hp2ps, &dir, &sampled(&dir), &[]);
    assert!(drawing.contains("estimates") && hp.contains("[max:5000000..5000000]"), "{hp}");

    let (hp, _) = draw(&hp2ps, &dir, &dir.record(&["true"]).trace(), &[]);
    assert_eq!(samples(&hp).iter().map(|&(_, bytes)| bytes).max(), Some(0), "{hp}");
}

/// Adds a copy of the last graph, in which the blocks of 1,000 bytes have a type.
fn with_type(trace: &Trace, name: &str) {
    let loaded = open(trace.path.as_ref()).unwrap();
    let last = loaded.graphs.last().unwrap();
    let mut graph = last.unpack(&loaded).unwrap();
    let typed = |mut node: Node| {
        node.type_id =
            if node.size == 1000 { TypeId(loaded.types.len() as u32) } else { node.type_id };
        node
    };
    graph.nodes = graph.nodes.iter().copied().map(typed).collect();
    let bytes = fs::read(&trace.path).unwrap();
    let mut reader = Reader::new(&bytes[..]).unwrap();
    let mut records = Vec::from_iter(std::iter::from_fn(|| reader.next_record().ok()));
    let end = records.pop();
    records.push(Record::Types(vec![name.into()]));
    records.extend(PackedGraph::new(last.info.clone(), &graph).into_records().chain(end));
    let mut writer = Writer::new(fs::File::create(&trace.path).unwrap()).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.flush().unwrap();
}

#[test]
fn a_heap_graph_gives_the_bands_their_types() {
    let Some(hp2ps) = tool("hp2ps") else { return };
    let dir = Scratch::new();
    let trace = dir.record(&[&dir.compile("programs/three_phases.c", &[])]).flag("graph").trace();
    with_type(&trace, "Page<long, 2>");
    let (hp, drawing) = draw(&hp2ps, &dir, &trace, &["--by", "type"]);
    assert!(hp.contains("unknown\t5000000\nPage<long,_2>\t100000\n"), "{hp}");
    assert!(drawing.contains("Page<long,_2>"), "{drawing}");
}

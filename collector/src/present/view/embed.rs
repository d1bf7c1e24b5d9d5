//! Puts the styles, the scripts and the data into `page.html`.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::{Map, json};

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("page/", $name)))),*]
    };
}

const TEMPLATE: &str = include_str!("page/page.html");
const PLACEHOLDER: &str = "<!-- embedded -->";
const STYLES: &[(&str, &str)] =
    files!["theme.css", "layout.css", "controls.css", "charts.css", "tables.css", "sites.css"];
/// The files named `*-data.js` only describe types.
const SCRIPTS: &[(&str, &str)] = files![
    "aging.js",
    "axes.js",
    "brush.js",
    "call-tree.js",
    "commands.js",
    "comparison.js",
    "controls.js",
    "curves.js",
    "data.js",
    "details.js",
    "diff-flame.js",
    "dom.js",
    "figures.js",
    "flame-card.js",
    "flame-tree.js",
    "flame.js",
    "format.js",
    "formula.js",
    "graph-choice.js",
    "heading.js",
    "holder-rows.js",
    "holders.js",
    "leaks.js",
    "lines.js",
    "main.js",
    "markers.js",
    "memory.js",
    "names.js",
    "navigation.js",
    "numbers.js",
    "parts.js",
    "processes.js",
    "range-bar.js",
    "search.js",
    "site-flame.js",
    "site-links.js",
    "site-order.js",
    "sites.js",
    "sparkline.js",
    "split.js",
    "stacks.js",
    "state.js",
    "tiles.js",
    "timeline.js",
    "tooltip.js",
    "tree-table.js"
];

/// JSON, compressed and in base64.
pub(super) struct Packed(String);

impl Packed {
    pub fn new(data: &impl Serialize) -> Result<Self> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&serde_json::to_vec(data)?)?;
        Ok(Self(BASE64_STANDARD.encode(encoder.finish()?)))
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }
}

pub(super) fn write(parts: &[(String, Packed)], output: &mut dyn Write) -> Result<()> {
    let styles: String = STYLES.iter().map(|&(_, text)| text).collect();
    // An import map lets the scripts stay modules, with no bundler.
    let imports: Map<_, _> = (SCRIPTS.iter())
        .map(|(name, text)| {
            let url = format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(text));
            (format!("view/{name}"), url.into())
        })
        .collect();
    let map = json!({ "imports": imports });
    let (before, after) = TEMPLATE.split_once(PLACEHOLDER).expect("the template marks the place");
    writeln!(output, "{before}<style>\n{styles}</style>")?;
    writeln!(output, r#"<script type="importmap">{map}</script>"#)?;
    for (name, Packed(text)) in parts {
        writeln!(output, r#"<script id="part-{name}" type="text/plain">{text}</script>"#)?;
    }
    Ok(output.write_all(after.as_bytes())?)
}

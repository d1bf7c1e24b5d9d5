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
const STYLES: &[(&str, &str)] = files!["theme.css", "layout.css", "charts.css", "sites.css"];
const SCRIPTS: &[(&str, &str)] = files![
    "aging.js",
    "axes.js",
    "curves.js",
    "data.js",
    "details.js",
    "dom.js",
    "figures.js",
    "flame-controls.js",
    "flame-tree.js",
    "flame.js",
    "format.js",
    "formula.js",
    "heading.js",
    "main.js",
    "names.js",
    "range-bar.js",
    "search.js",
    "sites.js",
    "sparkline.js",
    "split.js",
    "stacks.js",
    "state.js",
    "timeline.js",
    "tooltip.js",
];

pub(super) fn write(data: &impl Serialize, output: &mut dyn Write) -> Result<()> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&serde_json::to_vec(data)?)?;
    let data = BASE64_STANDARD.encode(encoder.finish()?);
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
    write!(output, r#"<script id="data" type="text/plain">{data}</script>{after}"#)?;
    Ok(())
}

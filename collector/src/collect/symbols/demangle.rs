//! Readable function names: with scope and template arguments, but no parameters, return type,
//! hash or mark of the optimiser.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions};

/// Back-references let a short mangled name stand for gigabytes, so a name is cut here.
const LENGTH_LIMIT: usize = 16 << 10;
const DEPTH_LIMIT: u32 = 256;

/// What compilers append, after a dot, to the names of a function's copies and parts.
const SUFFIXES: [&str; 11] = [
    "constprop",
    "isra",
    "part",
    "cold",
    "llvm",
    "lto_priv",
    "localalias",
    "specialized",
    "__uniq",
    "__part",
    "warm",
];

pub fn is_mangled(name: &str) -> bool {
    ["_Z", "_RN", "_RI"].iter().any(|prefix| name.starts_with(prefix))
}

pub fn without_suffixes(mut name: &str) -> &str {
    while let Some((stem, suffix)) = name.rsplit_once('.')
        && !stem.is_empty()
        && (SUFFIXES.contains(&suffix) || suffix.parse::<u128>().is_ok() || is_llvm_hash(stem))
    {
        name = stem;
    }
    name
}

fn is_llvm_hash(stem: &str) -> bool {
    stem.ends_with(".llvm") || stem.ends_with(".__uniq")
}

/// `None` if the name is not mangled in a known way.
pub fn demangle(name: &str) -> Option<String> {
    let mut text = Bounded::default();
    let written = match rustc_demangle::try_demangle(name) {
        Ok(rust) => write!(text, "{rust:#}"),
        Err(_) if name.starts_with("_Z") => {
            let parsing = ParseOptions::default().recursion_limit(DEPTH_LIMIT);
            let options = DemangleOptions::new()
                .hide_expression_literal_types()
                .no_params()
                .no_return_type()
                .recursion_limit(DEPTH_LIMIT);
            let (symbol, _) =
                cpp_demangle::Symbol::with_tail_and_options(name.as_bytes(), &parsing).ok()?;
            symbol.structured_demangle(&mut text, &options)
        }
        Err(_) => return None,
    };
    (written.is_ok() || text.cut).then(|| without_abi_tags(text.text.trim_end_matches(" const")))
}

fn without_abi_tags(name: &str) -> String {
    let mut parts = name.split("[abi:");
    let first = parts.next();
    first.into_iter().chain(parts.filter_map(|part| Some(part.split_once(']')?.1))).collect()
}

#[derive(Default)]
struct Bounded {
    text: String,
    cut: bool,
}

impl Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        if !self.cut {
            self.cut = self.text.len() + part.len() > LENGTH_LIMIT;
            self.text.push_str(if self.cut { "…" } else { part });
        }
        if self.cut { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        for (linked, readable) in [
            ("parse.constprop.0.isra.0", "parse"),
            ("parse.part.0.cold", "parse"),
            ("main.main", "main.main"),
            ("_Read", "_Read"),
            ("_ZL4growm.cold", "grow"),
            ("_ZN3app4nameB5cxx11Ev", "app::name"),
            ("_ZN3app4makeIiEEPT_m.isra.0", "app::make<int>"),
            ("_ZN12_GLOBAL__N_14fillEi.llvm.123", "(anonymous namespace)::fill"),
            ("_ZZ4mainENKUlvE_clEv", "main::{lambda()#1}::operator()"),
            ("_ZN3app6handle17h0123456789abcdefE.llvm.9D1C", "app::handle"),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
        ] {
            let name = without_suffixes(linked);
            assert_eq!(demangle(name).as_deref().unwrap_or(name), readable);
        }
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_cut() {
        let steps: String =
            ('0'..='9').chain('A'..='Y').map(|n| format!("S0_IS{n}_S{n}_E")).collect();
        let name = demangle(&format!("_Z1fI1pIiiE{}Evv", &steps["S0_IS0_S0_E".len()..])).unwrap();
        assert!(name.starts_with("f<p<int, int>") && name.ends_with('…'), "{name}");
    }
}

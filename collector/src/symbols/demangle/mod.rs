//! Readable function names: with scope and template arguments, but no parameters, return type,
//! hash or mark of the optimiser.

mod cpp;

use std::fmt::{self, Write};

/// Back-references let a short mangled name stand for gigabytes, so a name is cut here.
const LENGTH_LIMIT: usize = 16 << 10;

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
    let mut text = BoundedText::default();
    let written = match rustc_demangle::try_demangle(name) {
        Ok(rust) => write!(text, "{rust:#}"),
        Err(_) => cpp::write(name, &mut text)?,
    };
    (written.is_ok() || text.cut).then_some(text.text)
}

/// Without its suffixes, and demangled if it can be.
pub fn readable(name: &str) -> String {
    let name = without_suffixes(name);
    demangle(name).unwrap_or_else(|| name.into())
}

#[derive(Default)]
struct BoundedText {
    text: String,
    cut: bool,
}

impl Write for BoundedText {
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
        for (linked, expected) in [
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
            assert_eq!(readable(linked), expected);
        }
    }

    #[test]
    fn what_newer_compilers_mangle_is_read() {
        for (linked, readable) in [
            // Lambdas with template parameters.
            ("_ZNK3app4makeMUlTyT_E_clIiEEDaS0_", "app::make::{lambda(auto:1)#1}::operator()<int>"),
            ("_ZZ1fvENKUlTniTpTyvE0_clILi3EJEEEDav", "f()::{lambda()#2}::operator()<3>"),
            // Constraints, whose parts count as substitutions.
            ("_Z4growITkSt8integraliEvT_", "grow<int>"),
            ("_Z4growIiQ5SmallIT_EEvS0_", "grow<int>"),
            ("_Z1fITk3FewIcE1ASt6vectorIS1_EEvv", "f<A, std::vector<A> >"),
            (
                "_ZZ1fIiEvT_QrqXcldtfp_4sizeETS0_EENKUlvE_clEv",
                "f<int>(int)::{lambda()#1}::operator()",
            ),
            ("_Z1fITnDaLi3ETtTyE3BoxEvv", "f<3, Box>"),
            // A constrained friend, an explicit `this`, a module and a class as a value.
            ("_ZN1SIiEF4swapES0_Q1CIT_E", "S<int>::swap"),
            ("_ZNH1S3addERS_", "S::add"),
            ("_ZN3appW5store4fillINS_S0_3RowEEEvv", "app::fill<app::Row>"),
            ("_Z1gIXtl1PLi1ELi2EEEEiv", "g<P{1, 2}>"),
            // Packs, declarators and conversions.
            ("_ZZ1fIJRicEEvDpOT_EN1S1gEv", "f<int&, char>(int&, char&&)::S::g"),
            ("_Z1fIM1SKFviEPA3_cJEEvv", "f<void (S::*)(int) const, char (*) [3]>"),
            ("_ZNKR1ScvPT_IcEEv", "S::operator char*<char>"),
        ] {
            assert_eq!(demangle(linked).as_deref(), Some(readable));
        }
    }

    #[test]
    fn a_name_that_is_too_deep_or_refers_to_itself_is_left_alone() {
        for part in ["P", "1aI", "XadL_Z1fI", "J", "Tp", "Z", "Tt"] {
            assert_eq!(demangle(&format!("_Z1fI{}iE", part.repeat(100_000))), None);
        }
        assert_eq!(demangle("_ZN1ScvT_IS0_EEv"), None);
    }

    proptest::proptest! {
        #[test]
        fn no_name_leads_to_a_panic(name in "_Z([NZIEJLXTSDQUPRKFAM_0-3a-zé]|1a|S_|T_|Ul|Dp|cv){0,40}") {
            demangle(&name);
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

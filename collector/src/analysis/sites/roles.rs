//! The roles of code, and the names by which the runtime is known.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The application.
    Own,
    /// A library, fetched, vendored or generated code, or an interpreter.
    Dependency,
    /// An allocator, the loader, or the C, C++ or Rust standard library.
    Runtime,
    /// A pseudo-frame.
    Marker,
}

pub fn is_runtime_module(file_name: &str) -> bool {
    const NAMES: &str = "libc libm libdl librt libpthread libresolv libanl libutil libstdc++ \
        libc++ libc++abi libgcc_s libstd ld ld64 libjemalloc libtcmalloc libtcmalloc_minimal \
        libmimalloc libheaptrace";
    let stem = file_name.split(['.', '-']).next().unwrap_or_default();
    file_name.contains(".so")
        && (NAMES.split(' ').any(|name| name == stem) || stem.starts_with("libnss_"))
}

pub fn is_runtime_file(path: &str) -> bool {
    let starts = ["/usr/lib/gcc/", "/rustc/", "/rust/deps/"];
    let parts = ["/include/c++/", "/rustlib/src/", "/usr/src/rustc-"];
    // The C library's headers lie at the top or in a few folders, and other libraries' in their own.
    let is_c_header = path.split_once("/usr/include/").is_some_and(|(_, header)| {
        header.rsplit('/').nth(1).is_none_or(|folder| ["bits", "sys"].contains(&folder))
    });
    is_c_header
        || starts.iter().any(|it| path.starts_with(it))
        || parts.iter().any(|it| path.contains(it))
}

pub fn is_runtime_function(name: &str) -> bool {
    const PREFIXES: [&str; 16] = [
        "heaptrace_alloc",
        "heaptrace_call_",
        "heaptrace_api::",
        "std::",
        "__gnu_cxx::",
        "__cxxabiv1::",
        "__cxa_",
        "__libc_",
        "operator new",
        "__rust_",
        "__rustc::",
        "__rdl_",
        "__rg_",
        "_rjem_",
        "_IO_",
        "__GI_",
    ];
    const NAMES: [&str; 10] = [
        "mallocx",
        "rallocx",
        "_start",
        "malloc",
        "calloc",
        "realloc",
        "reallocarray",
        "memalign",
        "posix_memalign",
        "aligned_alloc",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || NAMES.contains(&name)
        || is_allocator_function(name)
}

/// Of a linked-in jemalloc, mimalloc or tcmalloc. Programs use these prefixes for other things too.
fn is_allocator_function(name: &str) -> bool {
    ["je_", "mi_", "_mi_", "tc_"].iter().any(|prefix| name.starts_with(prefix))
        && ["malloc", "calloc", "realloc", "zalloc", "allocx", "_new", "memalign", "aligned_alloc"]
            .iter()
            .any(|part| name.contains(part))
}

/// Whether a derive macro wrote it. Those wrap their code in `const _`, and give it the lines of
/// the type's definition.
pub fn is_derived(rust_function: &str) -> bool {
    rust_function.contains("::_::")
}

/// Only for Rust symbols: a C++ program may well have its own namespace `core`.
pub fn is_rust_runtime_function(name: &str) -> bool {
    let standard = |path: &str| {
        ["std::", "core::", "alloc::", "hashbrown::"].iter().any(|root| path.starts_with(root))
    };
    let Some(qualified) = name.strip_prefix('<') else { return standard(name) };
    // `<Type as Trait>::method` belongs to the type's crate, or to the trait's if it has none.
    let (type_name, trait_name) = qualified.split_once(" as ").unwrap_or((qualified, "core::"));
    let type_name = type_name.trim_start_matches("&mut ").trim_start_matches('&');
    let has_crate = type_name.split(['<', '>', '[', '(']).next().is_some_and(|p| p.contains("::"));
    trait_name.contains("::GlobalAlloc>")
        || (standard(trait_name) && (standard(type_name) || !has_crate))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rust_method_belongs_to_the_crate_that_could_have_written_it() {
        for name in [
            "alloc::raw_vec::finish_grow",
            "<alloc::vec::Vec<app::Row> as core::clone::Clone>::clone",
            "<u8 as alloc::vec::spec_from_elem::SpecFromElem>::from_elem",
            "<alloc::raw_vec::RawVec<app::Row>>::grow_one",
            "<[app::Row]>::to_vec",
            "<app::Counting as core::alloc::global::GlobalAlloc>::alloc",
        ] {
            assert!(is_rust_runtime_function(name), "{name}");
        }
        for name in [
            "app::core::run",
            "<app::Row as core::clone::Clone>::clone",
            "<alloc::string::String as app::Render>::render",
            "<app::Cache>::insert",
        ] {
            assert!(!is_rust_runtime_function(name), "{name}");
        }
    }
}

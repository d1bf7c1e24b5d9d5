//! Tells from its path and name that a package manager installed a file, and for which program.
//!
//! Paths are lists of components.

use super::scripts::script_runners;

/// Folders, anywhere in a path, below which a package manager installs.
const MANAGED: &str = "site-packages dist-packages node_modules gems vcpkg_installed .conan \
    .conan2 .linuxbrew .pixi .conda conda miniconda miniconda3 anaconda3 miniforge3 mambaforge \
    micromamba conda-prefix";

/// Whether an absolute path is that of a library or a header of the system or of a package manager.
pub fn is_managed(path: &[&str]) -> bool {
    match path {
        ["usr", "local", folder, ..] | ["usr", folder, ..] | [folder, ..] if is_shared(folder) => {
            true
        }
        ["nix" | "gnu", "store", ..] | ["opt", "rh", ..] => true,
        _ => is_of_package_manager(path),
    }
}

/// The path may be relative.
pub fn is_of_package_manager(path: &[&str]) -> bool {
    let is_manager =
        |it: &&str| MANAGED.split(' ').any(|name| name == *it) || it.starts_with("_h_env");
    path.iter().any(is_manager) && path.iter().any(|it| is_shared(it) || *it == "node_modules")
}

fn is_shared(folder: &str) -> bool {
    ["lib", "lib32", "lib64", "libexec", "include"].contains(&folder)
}

/// Whether it looks like a library of a prefix such as conda's, which may lie anywhere.
pub fn is_versioned_in_prefix(path: &[&str]) -> bool {
    matches!(path, [prefix @ .., "lib" | "lib64", file]
        if file.contains(".so.") && !prefix.iter().any(|it| it.starts_with("build") || *it == "target"))
}

/// Whether conda compiled this source file.
pub fn is_built_by_conda(file: &str) -> bool {
    ["/usr/local/src/conda/", "/feedstock_root/", "/conda-bld/"].iter().any(|it| file.contains(it))
}

/// A file's name without `lib`, `.so` and its version: `python` for `libpython3.11.so.1.0`.
pub fn stem(file: &str) -> &str {
    let name = match file.split_once(".so") {
        Some((name, _)) => name.strip_prefix("lib").unwrap_or(name),
        None => file,
    };
    name.trim_end_matches(|it: char| it.is_ascii_digit() || ".-_".contains(it))
}

/// Whether `name` is that of the program, or of a part of it: `mail` or `mail-core` for `maild`.
pub fn is_namesake(program: &str, name: &str) -> bool {
    let (program, name) = (program.replace('-', "_"), name.replace('-', "_"));
    let endings = ["", "_server", "_daemon", "_cli", "_bin", "d", "sh", "ctl"];
    let program = program.trim_start_matches("cargo_");
    (endings.iter().filter_map(|ending| program.strip_suffix(ending))).any(|program| {
        let rest = name.strip_prefix(program).filter(|_| program.len() >= 2);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    })
}

pub fn is_in_bin(executable: &[&str]) -> bool {
    matches!(executable, [.., "bin" | "sbin", _]) || is_managed(executable)
}

/// Whether an installed library is a part of this program, or one of its plugins.
pub fn belongs_to(library: &[&str], executable: &[&str]) -> bool {
    let (Some((file, folders)), Some(program)) = (library.split_last(), executable.last()) else {
        return false;
    };
    let program = stem(program);
    let is_of_system = matches!(executable, ["bin" | "sbin", _] | ["usr", "bin" | "sbin", _]);
    // A distribution names `mail-daemon` after `libmail`, but anyone may write a `mail-test`.
    let family = program.split(['-', '_']).next().filter(|_| is_of_system).unwrap_or(program);
    let mut private = folders.iter().skip_while(|it| !it.starts_with("lib")).skip(1);
    let is_in_its_folder = family.len() >= 3 && private.any(|it| it.starts_with(family));
    let is_plugin = !file.starts_with("lib");
    if script_runners(program).is_some() {
        return is_plugin && (is_in_its_folder || folders.contains(&"node_modules"));
    }
    let common = library.iter().zip(executable).take_while(|(a, b)| a == b).count();
    let is_beside = matches!(library[..common],
        ["usr", "lib" | "lib64" | "libexec", .., last] | ["nix" | "gnu", "store", .., last]
            if !last.contains("-linux-"));
    is_in_bin(executable) && (is_namesake(family, stem(file)) || is_in_its_folder || is_beside)
}

/// Whether a library came with an interpreter, wherever that is.
pub fn comes_with_interpreter(library: &[&str], executable: &[&str]) -> bool {
    let (Some(file), [home @ .., _, program]) = (library.last(), executable) else { return false };
    let below = library.strip_prefix(home).unwrap_or_default();
    script_runners(stem(program)).is_some()
        && (below.first() == Some(&"lib")
            || (file.starts_with("lib") && stem(file) == stem(program)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::symbols::components;

    #[test]
    fn an_installed_program_keeps_its_libraries_and_plugins() {
        for (executable, library, expected) in [
            ("/usr/bin/store3", "/lib/x86_64-linux-gnu/libstore3.so.0", true),
            ("/usr/sbin/maild", "/usr/lib64/libmail-core.so.2", true),
            ("/usr/bin/bus-broker", "/usr/lib/libbus-1.so.3", true),
            ("/envs/a/bin/store", "/envs/a/bin/../lib/libstore.so.1", true),
            ("/usr/sbin/web2", "/usr/lib/web2/modules/mod_cache.so", true),
            ("/usr/lib/office/bin/writer", "/usr/lib/office/libtext.so", true),
            ("/usr/bin/python3.11", "/usr/lib/python3/dist-packages/a/_core.so", true),
            ("/usr/bin/python3.11", "/usr/lib/python3/dist-packages/a.libs/libblas.so", false),
            ("/usr/bin/python3.11", "/usr/lib/libpython3.11.so.1.0", false),
            ("/home/me/store", "/usr/lib/libstore.so.1", false),
            ("/usr/local/bin/store-sync", "/usr/lib/libstore.so.1", false),
            ("/envs/a/bin/store", "/envs/a/lib/libssl.so.3", false),
            ("/usr/lib/x86_64-linux-gnu/helper", "/usr/lib/x86_64-linux-gnu/libssl.so.3", false),
        ] {
            let found = belongs_to(&components(library), &components(executable));
            assert_eq!(found, expected, "{library} of {executable}");
        }
    }
}

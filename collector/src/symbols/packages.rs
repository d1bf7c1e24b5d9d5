//! Tells from the path of a source file that it was fetched, vendored or generated.

/// Folders in which projects keep other people's code, one package in each subfolder.
const VENDORED: &str = "vendor vendored third_party third-party thirdparty 3rdparty 3rd_party \
    deps _deps extern external externals subprojects buildtrees .conan .conan2 node_modules";
const GENERATED_FOLDERS: [&str; 3] = ["generated", "gen-cpp", "gens"];
/// Parts of a file's name, as protoc, flatc, capnp and others write it.
const GENERATED_NAMES: [&str; 7] =
    [".pb.", ".pb-c.", ".upb.", ".capnp.", "_generated.", ".generated.", ".gen."];

pub struct Package<'p> {
    /// Without its version.
    pub name: &'p str,
    /// The folder that makes it a dependency, unless the program's own source is in there too.
    pub root: Vec<&'p str>,
}

/// The parts of a path, with `.` and `..` resolved.
pub fn components(path: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts
}

/// The innermost package that holds a file.
pub fn package_of(path: &str) -> Option<Package<'_>> {
    let parts = components(path);
    let (file, folders) = parts.split_last()?;
    let is_rust = file.ends_with(".rs");
    (0..folders.len()).rev().find_map(|at| {
        let (name, length) = match folders[at..] {
            ["registry", "src", _, name, ..] if version_start(name).is_some() => (name, 4),
            ["cargo", "registry", name, ..] if version_start(name).is_some() => (name, 3),
            ["git", "checkouts", checkout, _, ref inner @ ..] => {
                let member =
                    inner.iter().position(|&it| it == "src").and_then(|it| it.checked_sub(1));
                let checkout = checkout.rsplit_once('-').map_or(checkout, |it| it.0);
                (member.map_or(checkout, |member| inner[member]), 4)
            }
            // All that is left of a registry's path after `--remap-path-prefix`.
            [name, "src", ..] if is_rust && version_start(name).is_some() => (name, 1),
            // Without a `src` below it, such a folder is a module of the crate.
            [_, ref inner @ ..] if is_rust && !inner.contains(&"src") => return None,
            [folder, ref inner @ ..]
                if VENDORED.split(' ').any(|it| it.eq_ignore_ascii_case(folder)) =>
            {
                let is_conans =
                    |it| folder.starts_with(".conan") && ["data", "p", "b"].contains(it);
                let name = inner.iter().find(|&it| *it != "src" && !is_conans(it));
                (name.copied().or(file.split('.').next())?.trim_end_matches("-src"), 1)
            }
            _ => return None,
        };
        let name = &name[..version_start(name).unwrap_or(name.len())];
        Some(Package { name, root: folders[..at + length].to_vec() })
    })
}

/// Where `-1.2.3` begins in `name-1.2.3`.
fn version_start(folder: &str) -> Option<usize> {
    let is_number = |it: &str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_digit());
    folder.match_indices('-').map(|it| it.0).find(|&at| {
        let mut numbers = folder[at + 1..].splitn(3, '.');
        at > 0 && numbers.by_ref().take(2).all(is_number) && numbers.next().is_some()
    })
}

pub fn is_generated(path: &str) -> bool {
    let parts = components(path);
    let Some((file, folders)) = parts.split_last() else { return false };
    // Cargo's `OUT_DIR` is `build/NAME-HASH/out`.
    let is_out_dir = |it: &[&str]| {
        let hash = it[1].rsplit('-').next().unwrap_or_default();
        it[0] == "build" && it[2] == "out" && hash.len() == 16
    };
    GENERATED_NAMES.iter().any(|it| file.contains(it))
        || file.starts_with("moc_")
        || folders.iter().any(|it| GENERATED_FOLDERS.contains(it) || it.ends_with("_autogen"))
        || folders.windows(3).any(is_out_dir)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_its_package() {
        for (path, expected) in [
            ("/h/.cargo/registry/src/index-1949/md-5-0.10.6/src/lib.rs", Some("md-5")),
            ("/h/.cargo/registry/src/index-1949/zip-sys-2.0.1+zip.1.5.7/c/a.c", Some("zip-sys")),
            ("/usr/share/cargo/registry/log-0.4.17/src/lib.rs", Some("log")),
            (
                "/h/.cargo/git/checkouts/store-cddc/061a527/store-types/src/a/b.rs",
                Some("store-types"),
            ),
            ("/h/.cargo/git/checkouts/my-store-cddc/061a527/src/lib.rs", Some("my-store")),
            ("queue-1.0.0-rc.1/src/lib.rs", Some("queue")),
            ("/app/vendor/queue/src/lib.rs", Some("queue")),
            ("/app/src/../deps/script/src/vm.c", Some("script")),
            ("/app/build/_deps/text-src/include/text/core.h", Some("text")),
            ("/app/ThirdParty/image.h", Some("image")),
            ("/app/node_modules/a/node_modules/b/index.js", Some("b")),
            ("/app/deps/../src/main.c", None),
            ("/app/src/external/payments.rs", None),
            ("/src/app-1.2.3/src/main.c", None),
        ] {
            assert_eq!(package_of(path).map(|it| it.name), expected, "{path}");
        }
    }
}
